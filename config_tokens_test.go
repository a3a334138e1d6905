package berth_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
)

func TestATokenIsRead(t *testing.T) {
	config, err := berth.ParseConfig(strings.NewReader(`
		[queues.vision]
		[tokens.ci]
		file = "secrets/ci"
		scopes = ["submit", "candidates", "submit"]
		queues = ["vision", "default"]`), "/etc/berth/berth.toml")
	require.NoError(t, err)
	assert.Equal(t, map[string]berth.TokenConfig{"ci": {
		File: "/etc/berth/secrets/ci", Scopes: []berth.Scope{berth.ScopeCandidates, berth.ScopeSubmit}, Queues: []string{"default", "vision"},
	}}, config.Tokens)
}

func TestAMistakeInATokenIsNamedAndGivesNoRight(t *testing.T) {
	for _, c := range []struct {
		keys, want string
		left       []berth.Scope
	}{
		{"", "tokens.ci.scopes: it is missing", nil},
		{"scopes = []", "want at least one scope", nil},
		{"scopes = 'admin'", "want a list of strings", nil},
		{"scopes = ['read', 'admn']", `there is no scope "admn"; did you mean "admin"?`, []berth.Scope{"read"}},
		{"scopes = ['submit']", "tokens.ci.queues: it is missing", nil},
		{"scopes = ['submit']\nqueues = []", "want at least one queue", nil},
		{"scopes = ['submit']\nqueues = ['vison']", `there is no queue "vison"; did you mean "vision"?`, nil},
		{"scopes = ['submit']\nqueues = ['vision', 'gone']", `there is no queue "gone"`, []berth.Scope{"submit"}},
		{"scopes = ['read']\nqueues = ['vision']", `it is only for the scope "submit"`, []berth.Scope{"read"}},
		{"scopes = ['admin', 'submit']\nqueues = ['vision']", `the scope "admin" may use every queue`, []berth.Scope{"submit"}},
		{"scopes = ['read']\nsecret = 'x'", "tokens.ci.secret: unknown key", []berth.Scope{"read"}},
	} {
		config, err := berth.ParseConfig(strings.NewReader("[queues.vision]\n[tokens.ci]\nfile = 'ci'\n"+c.keys), "berth.toml")
		if assert.ErrorContains(t, err, c.want, c.keys) {
			assert.NotContains(t, err.Error(), "\n", "one mistake gets one line")
		}
		assert.ElementsMatch(t, c.left, config.Tokens["ci"].Scopes, c.keys)
	}
	for text, want := range map[string]string{
		"[tokens.ci]\nscopes = ['read']":                              "tokens.ci.file: it is missing",
		"[tokens.'server.token_file']\nfile = 'f'\nscopes = ['read']": "a token's name is up to 63 letters",
	} {
		_, err := berth.ParseConfig(strings.NewReader(text), "berth.toml")
		assert.ErrorContains(t, err, want)
	}
}

func TestASecretInPlaceOfATokensTableIsNotRepeated(t *testing.T) {
	_, err := berth.ParseConfig(strings.NewReader("[tokens]\nci = 'hunter2'"), "berth.toml")
	require.ErrorContains(t, err, "tokens.ci: want a table")
	assert.NotContains(t, err.Error(), "hunter2")
}
