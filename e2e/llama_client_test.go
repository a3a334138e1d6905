//go:build llama

package e2e_test

import (
	"context"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// manyTokens keeps a slot busy for far longer than a test needs it.
const manyTokens = slotTokens - 200

func chatRequest(prompt string, tokens int) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model:     tiny,
		Messages:  []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)},
		MaxTokens: openai.Int(int64(tokens)),
	}
}

func embeddingRequest(texts ...string) openai.EmbeddingNewParams {
	return openai.EmbeddingNewParams{Model: tiny, Input: openai.EmbeddingNewParamsInputUnion{OfArrayOfStrings: texts}}
}

// A chatReply is what a client got, even if the request then failed.
type chatReply struct {
	text, finish string
	chunks       int
	usage        openai.CompletionUsage
	err          error
}

func (g *llamaGateway) chat(ctx context.Context, request openai.ChatCompletionNewParams) (r chatReply) {
	completion, err := g.openai.Chat.Completions.New(ctx, request)
	if err != nil {
		return chatReply{err: err}
	}
	for _, choice := range completion.Choices {
		r.text, r.finish = choice.Message.Content, choice.FinishReason
	}
	r.usage = completion.Usage
	return r
}

func (g *llamaGateway) stream(ctx context.Context, request openai.ChatCompletionNewParams) chatReply {
	return readToEnd(g.openai.Chat.Completions.NewStreaming(ctx, request))
}

func readToEnd(stream *ssestream.Stream[openai.ChatCompletionChunk]) (r chatReply) {
	defer stream.Close()
	for stream.Next() {
		r.chunks++
		r.usage = stream.Current().Usage
		for _, choice := range stream.Current().Choices {
			r.text, r.finish = r.text+choice.Delta.Content, choice.FinishReason
		}
	}
	r.err = stream.Err()
	return r
}

// occupySlot starts a long stream, and reads up to its first token, which it returns.
func (g *llamaGateway) occupySlot(ctx context.Context) (stream *ssestream.Stream[openai.ChatCompletionChunk], letter string) {
	stream = g.openai.Chat.Completions.NewStreaming(ctx, chatRequest("Go on", manyTokens))
	for letter == "" {
		require.True(g.t, stream.Next(), stream.Err())
		letter = stream.Current().Choices[0].Delta.Content
	}
	return stream, letter
}

// assertWhole checks that one server wrote all of a reply, and that no token was lost or doubled.
// It returns that server's letter.
func assertWhole(t *testing.T, r chatReply, tokens int) (letter string) {
	t.Helper()
	if !assert.NoError(t, r.err) || !assert.NotEmpty(t, r.text) {
		return ""
	}
	assert.Equal(t, strings.Repeat(r.text[:1], tokens), r.text)
	assert.Equal(t, "length", r.finish)
	return r.text[:1]
}

func refusalOf(t *testing.T, err error) *openai.Error {
	t.Helper()
	var refusal *openai.Error
	require.ErrorAs(t, err, &refusal)
	return refusal
}
