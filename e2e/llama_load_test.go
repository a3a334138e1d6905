//go:build llama

package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/engine"
)

// llama-server closes the connection after each stream, though its headers offer to keep it. So
// under load, a gateway that reuses connections sends some requests on one that is closing.
func TestLlamaServes300StreamsAtOnce(t *testing.T) {
	a, b := newLlama(t, 'a').start(), newLlama(t, 'b').start()
	g := serveLlamas(t, "", a, b)

	letters := make([]string, 300)
	var clients sync.WaitGroup
	for i := range letters {
		clients.Go(func() {
			letters[i] = assertWhole(t, g.stream(t.Context(), chatRequest(fmt.Sprint("Question ", i), 16)), 16)
		})
	}
	clients.Wait()
	assert.Subset(t, letters, []string{"a", "b"}, "both servers had a share")
	g.awaitIdle(a, b)
	assert.Equal(t, 2, g.ready())
}

func TestLlamaIsFreedWhenStreamsAreCancelled(t *testing.T) {
	const deferred = 2
	s := newLlama(t, 'a').start()
	g := serveLlamas(t, "", s)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	replies := make(chan chatReply, llamaSlots+deferred)
	for range cap(replies) {
		go func() { replies <- g.stream(ctx, chatRequest("Go on", manyTokens)) }()
	}
	// This also shows that the gateway reads the right gauges of the server.
	g.eventually(func() bool {
		metrics := all[engine.CandidateState](g.daemon, "/v1/endpoints")[0].Metrics
		return metrics["running_requests"] == llamaSlots && metrics["queue_depth"] == deferred
	})
	assert.EqualValues(t, cap(replies), g.metric("berth_gateway_requests_in_flight"))

	cancel()
	for range cap(replies) {
		assert.ErrorIs(t, (<-replies).err, context.Canceled)
	}
	g.awaitIdle(s)
	assert.Less(t, s.metric("llamacpp:n_decode_total"), float64(manyTokens), "the server stopped before the end")
	assert.Zero(t, g.sum("berth_gateway_retries_total"))
	assertWhole(t, g.stream(t.Context(), chatRequest("Hi", 3)), 3)
}

// Without a stream, llama-server looks for a closed connection only after a second in which it had
// no result for anyone. A scrape is such a result, so the gateway must pause its scrapes, and the test looks seldom.
func TestLlamaIsFreedWhenAChatIsCancelled(t *testing.T) {
	s := newLlama(t, 'a').start()
	g := serveLlamas(t, "", s)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	replies := make(chan chatReply, 1)
	go func() { replies <- g.chat(ctx, chatRequest("Go on", manyTokens)) }()
	g.eventually(func() bool { return s.requests() == 1 })

	cancel()
	assert.ErrorIs(t, (<-replies).err, context.Canceled)
	g.awaitIdle()
	require.Eventually(t, func() bool { return s.requests() == 0 }, time.Minute, 1500*time.Millisecond)
	assert.Less(t, s.metric("llamacpp:n_decode_total"), float64(manyTokens), "the server stopped before the end")
}

func TestLlamaGetsNoMoreThanMaxInFlight(t *testing.T) {
	const limit, requests, tokens = 2, 20, 100
	s := newLlama(t, 'a').start()
	g := serveLlamas(t, fmt.Sprintf("max_in_flight = %d\nwait = '1m'", limit), s)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for range limit {
		g.occupySlot(ctx)
	}
	replies := make(chan chatReply, requests)
	for range requests {
		go func() { replies <- g.stream(t.Context(), chatRequest("Hi", tokens)) }()
	}
	g.eventually(func() bool { return g.sum("berth_gateway_requests_waiting", `model="tiny"`) == requests })
	assert.EqualValues(t, limit, s.requests())

	// The server takes a moment to notice a cancelled request, and counts it until then. So its
	// count is watched only once those are gone.
	cancel()
	g.eventually(func() bool { return len(replies) >= limit && s.requests() <= limit })
	for len(replies) < requests {
		require.LessOrEqual(t, s.requests(), float64(limit))
		time.Sleep(time.Millisecond)
	}
	for range requests {
		assertWhole(t, <-replies, tokens)
	}
	assert.Zero(t, g.sum("berth_gateway_requests_waiting"))
}

func TestLlamaThatStartsLaterGetsTheWaitingRequest(t *testing.T) {
	s := newLlama(t, 'a')
	g := serveLlamas(t, "wait = '1m'", s)
	replies := make(chan chatReply, 1)
	go func() { replies <- g.stream(t.Context(), chatRequest("Hi", 5)) }()
	g.eventually(func() bool { return len(replies) > 0 || g.sum("berth_gateway_requests_waiting") == 1 })

	s.start()
	assertWhole(t, <-replies, 5)
	assert.Zero(t, g.sum("berth_gateway_requests_waiting"))
}

func TestLlamaKilledUnderLoadFailsOnlyStreamsThatHadBegun(t *testing.T) {
	const tokens = 40
	victim, survivor := newLlama(t, 'a').start(), newLlama(t, 'b').start()
	g := serveLlamas(t, "", victim, survivor)
	// Each server gets one long stream, so that the kill is sure to break one.
	begun := map[string]*ssestream.Stream[openai.ChatCompletionChunk]{}
	for range 2 {
		stream, letter := g.occupySlot(t.Context())
		begun[letter] = stream
	}
	require.Len(t, begun, 2)
	require.NoError(t, begun[survivor.letter].Close())

	var answered, byVictim, broken atomic.Int64
	check := func(r chatReply) {
		if r.err != nil && r.chunks > 0 {
			broken.Add(1)
			assert.Empty(t, strings.Trim(r.text, victim.letter), "a stream of the other server broke: %v", r.err)
		} else if assertWhole(t, r, tokens) == victim.letter {
			byVictim.Add(1)
		}
	}
	stop := load(6*llamaSlots, func(worker, i int) {
		prompt := fmt.Sprint("Question ", worker, i)
		switch (worker + i) % 3 {
		case 0:
			check(g.stream(t.Context(), chatRequest(prompt, tokens)))
		case 1:
			check(g.chat(t.Context(), chatRequest(prompt, tokens)))
		default:
			_, err := g.openai.Embeddings.New(t.Context(), embeddingRequest(prompt))
			assert.NoError(t, err)
		}
		answered.Add(1)
	})
	defer stop()

	// A deferred request has had no answer yet, so the gateway must send it to the other server.
	g.eventually(func() bool { return answered.Load() >= 20 && victim.requests() > llamaSlots })
	victim.stop(syscall.SIGKILL)
	assert.Error(t, readToEnd(begun[victim.letter]).err, "a broken stream must not look complete")
	g.eventually(func() bool { return g.ready() == 1 })
	whileDown := answered.Load() + 50
	g.eventually(func() bool { return answered.Load() >= whileDown })

	afterRestart := byVictim.Load() + 10
	victim.start()
	g.eventually(func() bool { return byVictim.Load() >= afterRestart })
	stop()

	g.awaitIdle(victim, survivor)
	assert.Positive(t, g.sum("berth_gateway_retries_total"))
	assert.Positive(t, g.sum("berth_gateway_errors_total", victim.label()))
	t.Logf("%d requests, %v retries, %d streams broken", answered.Load(), g.sum("berth_gateway_retries_total"), broken.Load())
}
