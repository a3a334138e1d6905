//go:build llama

package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/tinymodel"
)

func TestLlamaAnswersOpenAIsClient(t *testing.T) {
	g := serveLlamas(t, "", newLlama(t, 'a').start())

	t.Run("chat", func(t *testing.T) {
		assert.Equal(t, "a", assertWhole(t, g.chat(t.Context(), chatRequest("Hi", 5)), 5))
	})
	t.Run("a stream has a chunk for each token", func(t *testing.T) {
		r := g.stream(t.Context(), chatRequest("Hi", 20))
		assertWhole(t, r, 20)
		assert.GreaterOrEqual(t, r.chunks, 20)
	})
	t.Run("embeddings", func(t *testing.T) {
		found, err := g.openai.Embeddings.New(t.Context(), embeddingRequest("one", "another", "one"))
		require.NoError(t, err)
		require.Len(t, found.Data, 3)
		assert.Len(t, found.Data[0].Embedding, tinymodel.Width)
		assert.NotEqual(t, found.Data[0].Embedding, found.Data[1].Embedding)
		assert.InDeltaSlice(t, found.Data[0].Embedding, found.Data[2].Embedding, 1e-5)
	})
	t.Run("responses", func(t *testing.T) {
		response, err := g.openai.Responses.New(t.Context(), responses.ResponseNewParams{
			Model: tiny, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("Hi")}, MaxOutputTokens: openai.Int(3),
		})
		require.NoError(t, err)
		assert.Equal(t, "aaa", response.OutputText())
	})
}

func TestLlamaModelsAreListedAndRoutedByName(t *testing.T) {
	other := newLlama(t, 'c')
	other.model = "other"
	g := serveLlamas(t, "", newLlama(t, 'a').start(), newLlama(t, 'b').start(), other.start())

	list, err := g.openai.Models.List(t.Context())
	require.NoError(t, err)
	var names []string
	for _, model := range list.Data {
		names = append(names, model.ID)
	}
	assert.ElementsMatch(t, []string{tiny, "other"}, names)

	request := chatRequest("Hi", 1)
	for range 10 {
		request.Model = tiny
		assert.Regexp(t, "^[ab]$", g.chat(t.Context(), request).text)
		request.Model = "other"
		assert.Equal(t, "c", g.chat(t.Context(), request).text)
	}
	// llama-server itself answers for any name.
	request.Model = "absent"
	assert.Equal(t, http.StatusNotFound, refusalOf(t, g.chat(t.Context(), request).err).StatusCode)
}

func TestLlamaTokenizesButCannotBeAdministered(t *testing.T) {
	s := newLlama(t, 'a').start()
	g := serveLlamas(t, "", s)

	// llama-server's own clients name no model here.
	for _, body := range []string{`{"model": "tiny", "content": "hello"}`, `{"content": "hello"}`} {
		forwarded := g.front.try("POST /tokenize", body)
		require.Equal(t, http.StatusOK, forwarded.status, forwarded.body)
		assert.JSONEq(t, s.try("POST /tokenize", body).body, forwarded.body)
	}
	for route, body := range map[string]string{"GET /slots": "", "GET /props": "", "GET /lora-adapters": "", "POST /lora-adapters": "[]"} {
		assert.Equal(t, http.StatusOK, s.try(route, body).status, route)
		assert.Equal(t, http.StatusNotFound, g.front.try(route, body).status, route)
	}
}

// llama-server answers some mistakes of a client with 500, which must not count against it.
func TestLlamaRefusesABadRequestAndStaysInUse(t *testing.T) {
	a, b := newLlama(t, 'a').start(), newLlama(t, 'b').start()
	g := serveLlamas(t, "", a, b)
	tooLong := strings.Repeat("x", slotTokens)

	for name, c := range map[string]struct{ route, fields string }{
		"a message without content":     {"POST /v1/chat/completions", `"messages": [{"role": "user"}]`},
		"a message without a role":      {"POST /v1/chat/completions", `"messages": [{"content": "Hi"}]`},
		"a stream beyond the context":   {"POST /v1/chat/completions", `"stream": true, "messages": [{"role": "user", "content": "` + tooLong + `"}]`},
		"an embedding beyond the batch": {"POST /v1/embeddings", `"input": "` + tooLong[:1000] + `"`},
	} {
		t.Run(name, func(t *testing.T) {
			body := `{"model": "tiny", "max_tokens": 1, ` + c.fields + `}`
			direct := a.try(c.route, body)
			require.GreaterOrEqual(t, direct.status, http.StatusBadRequest, direct.body)
			for range 12 {
				forwarded := g.front.try(c.route, body)
				require.Equal(t, direct.status, forwarded.status, forwarded.body)
				require.JSONEq(t, direct.body, forwarded.body)
				require.Equal(t, 2, g.ready())
			}
		})
	}

	g.awaitIdle()
	var letters []string
	for range 2 {
		_, letter := g.occupySlot(t.Context())
		letters = append(letters, letter)
	}
	assert.ElementsMatch(t, []string{"a", "b"}, letters)
}

func TestLlamaWithAnAPIKeyOfItsOwn(t *testing.T) {
	const token = "the-token-that-clients-have-for-the-gateway"
	s := newLlama(t, 'a')
	s.apiKey = "the-key-of-the-server"
	g := serveLlamas(t, fmt.Sprintf("token_file = %q", write(t, t.TempDir(), "token", []byte(token))), s.start())
	ask := func(key string) error {
		_, err := g.openai.Chat.Completions.New(t.Context(), chatRequest("Hi", 1), option.WithAPIKey(key))
		return err
	}

	assert.NoError(t, ask(token))
	assert.Equal(t, http.StatusUnauthorized, refusalOf(t, ask(s.apiKey)).StatusCode)

	// Anthropic's clients send their key in this header.
	const message = `{"model": "tiny", "max_tokens": 3, "messages": [{"role": "user", "content": "Hi"}]}`
	g.front.header.Set("X-Api-Key", token)
	assert.Contains(t, g.front.try("POST /v1/messages", message).body, `"text":"aaa"`)

	// The server wants its key for /metrics too.
	assert.Contains(t, g.ok("GET /v1/endpoints", ""), "queue_depth")
	assert.NotContains(t, g.ok("GET /v1/endpoints", "")+g.logged(), s.apiKey)

	s.header.Set("Authorization", "Bearer "+token)
	assert.Equal(t, http.StatusUnauthorized, s.try("POST /v1/messages", message).status, "the server checks keys")
}

func TestLlamaTokenMetricsMatchTheUsage(t *testing.T) {
	s := newLlama(t, 'a').start()
	g := serveLlamas(t, "", s)
	var prompt, output int64
	assertCounted := func(what string, promptTokens, outputTokens int64) {
		require.Positive(t, promptTokens, what)
		prompt, output = prompt+promptTokens, output+outputTokens
		g.awaitIdle()
		assert.EqualValues(t, prompt, g.sum("berth_gateway_tokens_total", `model="tiny"`, s.label(), `kind="prompt"`), what)
		assert.EqualValues(t, output, g.sum("berth_gateway_tokens_total", `model="tiny"`, s.label(), `kind="output"`), what)
	}

	usage := g.chat(t.Context(), chatRequest("Hi", 7)).usage
	assertCounted("chat", usage.PromptTokens, usage.CompletionTokens)

	request := chatRequest("Hi again", 11)
	request.StreamOptions.IncludeUsage = openai.Bool(true)
	usage = g.stream(t.Context(), request).usage
	assertCounted("a stream", usage.PromptTokens, usage.CompletionTokens)
	assert.EqualValues(t, 7+11, output)
	assert.Positive(t, g.sum("berth_gateway_time_to_first_token_seconds_count", `model="tiny"`, s.label()))

	embedded, err := g.openai.Embeddings.New(t.Context(), embeddingRequest("one", "another"))
	require.NoError(t, err)
	assertCounted("embeddings", embedded.Usage.PromptTokens, 0)
}
