package registry

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAReferenceAsUsersTypeIt(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for text, want := range map[string]string{
		"oci://registry.example.com/team/spread:v1":   "oci://registry.example.com/team/spread:v1",
		"registry.example.com/spread:v1":              "oci://registry.example.com/spread:v1",
		"localhost/spread:v1":                         "oci://localhost/spread:v1",
		"[::1]:5000/spread" + digest:                  "oci://[::1]:5000/spread" + digest,
		"registry:5000/spread:the-tag-gives" + digest: "oci://registry:5000/spread" + digest,
	} {
		assert.Equal(t, want, parse(t, text).String())
		assert.Equal(t, want, parse(t, " "+text+"\n").String())
	}
}

func TestABadReferenceIsExplained(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "want HOST/REPOSITORY:TAG",
		"spread:v1":                              "want HOST/REPOSITORY:TAG",
		"team/spread:v1":                         "doesn't begin with a registry's host",
		"registry.example.com/spread":            "has no tag or digest",
		"registry.example.com/Spread:v1":         "in lower case",
		"registry.example.com/spread@sha256:abc": "invalid digest",
		"https://deploy:secret@registry.example.com/spread:v1": "is a URL",
		"oci://deploy:secret@registry.example.com/spread:v1":   "has a user or a password in it",
		"oci://deploy:secret/1@registry.example.com/spread:v1": "has a user or a password in it",
	} {
		_, err := Parse(text)
		if assert.ErrorContains(t, err, want, text) {
			assert.NotContains(t, err.Error(), "secret")
		}
	}
}
