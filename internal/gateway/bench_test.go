package gateway_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/gateway"
	"github.com/berth-scheduler/berth/internal/gateway/paths"
	"github.com/berth-scheduler/berth/internal/testkit/modelsim"
)

var inferencePlugins = []string{"in-flight", "prefix-cache", "queue-depth", "kv-cache", "max-score", "random"}

// defaultProfile defines no profile, so the gateway uses its own, of built-in plugins.
const defaultProfile = ""

// weighted returns a profile of .wasm plugins with these weights. The last is that of both
// queue-depth and kv-cache.
func weighted(inFlight, prefix, load float64) string {
	return fmt.Sprintf(`[profiles.gateway]
		scorers = [{ plugin = "in-flight", weight = %v }, { plugin = "prefix-cache", weight = %v }, { plugin = "queue-depth", weight = %[3]v }, { plugin = "kv-cache", weight = %[3]v }]
		picker = { plugin = "max-score", config = { fallbacks = 2 } }`, inFlight, prefix, load)
}

// BenchmarkRouting routes 32 KB prompts over 100 endpoints. All prompts share their first
// quarter, so that every endpoint has a cached prefix to measure. The rest of each prompt is
// new.
func BenchmarkRouting(b *testing.B) {
	b.Run("in-flight-wasm", func(b *testing.B) { routeLongPrompts(b, weighted(11, 8, 1)) })
	b.Run("default", func(b *testing.B) { routeLongPrompts(b, defaultProfile) })
}

func routeLongPrompts(b *testing.B, profile string) {
	r := start(b, "scrape_every = '1h'"+endpoints(queues(b, make([]int, 100)...)...)+profile, inferencePlugins...)
	const sentence = "The quick brown fox, they said, jumps over the \"lazy\" dog again.\n"
	var routes []*gateway.Route
	var routing, decoding time.Duration
	for i := 0; b.Loop(); i++ {
		body := fmt.Appendf(nil, `{"model": "m", "messages": [{"role": "system", "content": %q}, {"role": "user", "content": %q}]}`,
			strings.Repeat(sentence, 126), fmt.Sprint(i, strings.Repeat(sentence, 378)))
		began := time.Now()
		route, err := r.Route(b.Context(), gateway.Request{Route: paths.Parse("POST", "/v1/chat/completions"), Header: func(string) string { return "" }, Body: body})
		routed := time.Now()
		var decoded map[string]any
		decodeErr := json.Unmarshal(body, &decoded)
		routing, decoding = routing+routed.Sub(began), decoding+time.Since(routed)
		require.NoError(b, err)
		require.NoError(b, decodeErr)
		routes = append(routes, route)
		if len(routes) > 400 {
			routes[0].Done()
			routes = routes[1:]
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(routing.Seconds()*1e6/float64(b.N), "routing-µs")
	b.ReportMetric(routing.Seconds()/decoding.Seconds(), "routing/decoding")
}

// A turn is a line of Mooncake's conversation trace.
type turn struct {
	Timestamp    float64
	OutputLength float64  `json:"output_length"`
	HashIDs      []uint64 `json:"hash_ids"`
}

// The simulated servers. Times are in milliseconds on the trace's clock.
const (
	replayServers = 8
	replaySlots   = 8
	cachedBlocks  = 4000 // a block is 512 tokens
	perBlock      = 50   // time to process a block that is not cached
	perToken      = 25
)

type replayServer struct {
	cache    *modelsim.Cache
	freeAt   [replaySlots]float64
	requests int
}

type underWay struct {
	route      *gateway.Route
	start, end float64
}

// replay returns the share of blocks that were cached, the busiest server's number of requests
// divided by an even share, and the mean wait for a slot.
func replay(b *testing.B, trace []turn, profile string) (hitRate, busiest, meanWait float64) {
	r := start(b, "scrape_every = '1h'"+endpoints(queues(b, make([]int, replayServers)...)...)+profile, inferencePlugins...)
	servers := map[string]*replayServer{}
	for _, e := range r.Endpoints(berth.Page{}) {
		servers[e.ID] = &replayServer{cache: modelsim.NewCache(cachedBlocks)}
	}
	var open []underWay
	var hits, blocks int
	scrapedAt := -1e9
	for _, t := range trace {
		open = slices.DeleteFunc(open, func(u underWay) bool {
			if u.end <= t.Timestamp {
				u.route.Done()
			}
			return u.end <= t.Timestamp
		})
		if t.Timestamp-scrapedAt >= 100 {
			scrapedAt = t.Timestamp
			report(b, r, servers, open, t.Timestamp)
		}
		var prompt strings.Builder
		for _, id := range t.HashIDs {
			prompt.WriteString(strings.Repeat(fmt.Sprintf("%07d ", id), 256))
		}
		route, err := r.route(`{"model": "m", "prompt": "`+prompt.String()+`"}`, nil)
		require.NoError(b, err)
		s := servers[route.Destinations[0]]
		cached, slot := s.cache.Use(t.HashIDs), slices.Index(s.freeAt[:], slices.Min(s.freeAt[:]))
		begin := max(t.Timestamp, s.freeAt[slot])
		s.freeAt[slot] = begin + float64(len(t.HashIDs)-cached)*perBlock + t.OutputLength*perToken
		open = append(open, underWay{route, begin, s.freeAt[slot]})
		s.requests, hits, blocks, meanWait = s.requests+1, hits+cached, blocks+len(t.HashIDs), meanWait+(begin-t.Timestamp)/float64(len(trace))
		busiest = max(busiest, float64(s.requests*replayServers)/float64(len(trace)))
	}
	return float64(hits) / float64(blocks), busiest, meanWait
}

// report stands in for a scrape.
func report(b *testing.B, r rig, servers map[string]*replayServer, open []underWay, now float64) {
	for address := range servers {
		metrics := map[string]float64{"queue_depth": 0, "kv_cache_usage": 0}
		for _, u := range open {
			if u.route.Destinations[0] == address && u.start > now {
				metrics["queue_depth"]++
			} else if u.route.Destinations[0] == address {
				metrics["kv_cache_usage"] += 0.8 / replaySlots
			}
		}
		require.NoError(b, r.engine.SetMetrics(address, metrics))
	}
}

// BenchmarkConversations replays the file that CONVERSATION_TRACE names.
func BenchmarkConversations(b *testing.B) {
	text, err := os.ReadFile(os.Getenv("CONVERSATION_TRACE"))
	if err != nil {
		b.Skip("set CONVERSATION_TRACE to Mooncake's conversation_trace.jsonl")
	}
	var trace []turn
	for line := range strings.Lines(string(text)) {
		trace = append(trace, turn{})
		require.NoError(b, json.Unmarshal([]byte(line), &trace[len(trace)-1]))
	}
	var random float64
	for _, c := range [][2]string{
		{"random", "[profiles.gateway]\npicker = { plugin = 'random' }"},
		{"load-only", weighted(11, 0, 1)},
		{"endpoint-picker", weighted(0, 3, 2)},
		{"in-flight", weighted(11, 8, 1)},
		{"prefix-heavy", weighted(4, 16, 1)},
		{"default", defaultProfile},
	} {
		b.Run(c[0], func(b *testing.B) {
			for b.Loop() {
				hitRate, busiest, meanWait := replay(b, trace, c[1])
				if random == 0 {
					random = hitRate
				}
				b.ReportMetric(100*hitRate, "hit-%")
				b.ReportMetric(hitRate/random, "hits/random")
				b.ReportMetric(busiest, "busiest/share")
				b.ReportMetric(meanWait, "wait-ms")
			}
		})
	}
}
