package prompt_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/gateway/paths"
	"github.com/berth-scheduler/berth/internal/gateway/prompt"
)

func prefix(t *testing.T, path, keys string) string {
	p, err := prompt.Parse(paths.Parse("POST", path).Kind, "", []byte(`{`+keys+`}`))
	require.NoError(t, err)
	return strings.Trim(string(p.Prefix(4, 100)), `"`)
}

func TestAPromptThatGoesOnKeepsItsHashes(t *testing.T) {
	for path, keys := range map[string][2]string{
		"/v1/completions":          {`"prompt": "café au lait"`, `"prompt": "caf\u00e9 au lait, please"`},
		"/v1/chat/completions?x=1": {`"messages": [{"role": "user", "content": [{"type": "text", "text": "hi"}]}]`, `"messages": [{"content":[{"type":"text","text":"hi"}],"role":"user"},{"role":"assistant","content":null}]`},
		"/v1/responses":            {`"instructions": "be brief", "input": "hello"`, `"input": "hello there", "instructions": "be brief"`},
		"/v1/embeddings":           {`"input": [1, 2, 3]`, `"input": [1,2,3,4,5]`},
		"/v1/conversations":        {`"items": ["abcd", "e"]`, `"items": ["abcd", "e", "f"]`},
	} {
		short := prefix(t, path, `"model": "m", `+keys[0])
		require.NotEmpty(t, short, path)
		assert.True(t, strings.HasPrefix(prefix(t, path, `"model": "m", `+keys[1]), short), path)
		assert.NotEqual(t, short[:16], prefix(t, path, `"model": "other", `+keys[0])[:16])
		assert.NotEqual(t, short[:16], prefix(t, path, `"model": "m", "cache_salt": "s", `+keys[0])[:16])
	}
	assert.Len(t, prefix(t, "/", `"model": "m", "prompt": "`+strings.Repeat("x", 1000)+`"`), 1600)
	assert.NotEqual(t, prefix(t, "/", `"model": "m", "prompt": "aaaaxxxx"`)[16:], prefix(t, "/", `"model": "m", "prompt": "bbbbxxxx"`)[16:])
}

func TestMalformedBodies(t *testing.T) {
	for _, c := range [][3]string{
		{"/v1/completions", `[]`, "not one JSON object"},
		{"/unknown", `{"prompt": "x"}`, "model is missing"},
		{"/unknown", `{"model": "m"}`, "prompt is missing"},
		{"/v1/rerank", `{"model": "m", "model": "other"}`, "distinct keys"},
		{"/v1/completions", `{"model": 1, "prompt": "x"}`, "model has the wrong type"},
		{"/v1/completions", `{"model": "m", "prompt": ""}`, "prompt is missing, empty"},
		{"/v1/completions", `{"model": "m", "prompt": []}`, "prompt is missing, empty"},
		{"/v1/chat/completions", `{"model": "m", "messages": [{"content": 7}]}`, "messages.0.content has the wrong type"},
		{"/v1/embeddings", `{"model": "m", "input": null}`, "input is missing"},
		{"/v1/completions", `{"model": "m", "prompt": ` + strings.Repeat("[", 100_000), "not one JSON object"},
	} {
		_, err := prompt.Parse(paths.Parse("POST", c[0]).Kind, "", []byte(c[1]))
		assert.ErrorContains(t, err, c[2])
	}
}

func TestWhatComesBeforeTheMessagesIsPartOfThePrefix(t *testing.T) {
	shared := strings.Repeat("be brief ", 30)
	for _, keys := range []string{`"system": "` + shared + `"`, `"system": [{"type": "text", "text": "` + shared + `"}]`, `"tools": [{"description": "` + shared + `"}]`} {
		for _, path := range []string{"/v1/messages", "/v1/chat/completions"} {
			one := prefix(t, path, `"messages": [{"role": "user", "content": "one"}], `+keys)
			two := prefix(t, path, keys+`, "messages": [{"role": "user", "content": "two"}]`)
			assert.Equal(t, one[:16*len(shared)/4], two[:16*len(shared)/4], keys)
			assert.NotEqual(t, one, two)
		}
	}
}

func TestTheModelAndTheStoredIDAreFoundInAnyKindOfBody(t *testing.T) {
	const form = "--x\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\nRIFF\r\n--x\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nm\r\n--x--\r\n"
	for _, c := range []struct{ path, contentType, body, model, continues string }{
		{"/v1/audio/transcriptions", "multipart/form-data; boundary=x", form, "m", ""},
		{"/v1/audio/transcriptions", "multipart/form-data", form, "", ""},
		{"/v1/audio/transcriptions", "audio/wav", "RIFF", "", ""},
		{"/v1/score", "", ` {"model": "m", "messages": 7}`, "m", ""},
		{"/v1/embeddings", "", `{"model": "m", "messages": [{"role": "user", "content": "cat"}]}`, "m", ""},
		{"/v1/completions", "", `{"prompt": "x"}`, "", ""},
		{"/v1/completions", "", `{"model": null, "prompt_embeds": "AAAA"}`, "", ""},
		{"/v1/responses", "", `{"model": "m", "previous_response_id": "resp_1"}`, "m", "resp_1"},
		{"/v1/responses", "", `{"input": "x", "previous_response_id": null, "conversation": {"id": "conv_1"}}`, "", "conv_1"},
		{"/v1/responses", "", `{"input": "x", "conversation": "conv_1"}`, "", "conv_1"},
	} {
		p, err := prompt.Parse(paths.Parse("POST", c.path).Kind, c.contentType, []byte(c.body))
		require.NoError(t, err, c.body)
		assert.Equal(t, []string{c.model, c.continues}, []string{p.Model, p.Continues}, c.body)
	}
}
