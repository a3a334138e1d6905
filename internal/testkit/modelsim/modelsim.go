// Package modelsim simulates a model server: a queue, a prefix cache and vLLM's
// metrics. It runs no model, and says so in all that it answers.
package modelsim

import (
	"encoding/json"
	"fmt"
	"hash/maphash"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A Cache holds blocks by their chained hashes, and drops the least recently used.
type Cache struct {
	mu     sync.Mutex
	blocks *simplelru.LRU[uint64, struct{}]
}

// NewCache returns a cache of so many blocks, at least 1.
func NewCache(blocks int) *Cache {
	lru, _ := simplelru.NewLRU[uint64, struct{}](max(blocks, 1), nil) // it fails only for a size below 1
	return &Cache{blocks: lru}
}

// Use returns how many blocks from the start were cached, and caches them all.
func (c *Cache) Use(blocks []uint64) (hits int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for hits < len(blocks) && c.blocks.Contains(blocks[hits]) {
		hits++
	}
	for i := len(blocks) - 1; i >= 0; i-- { // the end of a prompt is the first to go
		c.blocks.Add(blocks[i], struct{}{})
	}
	return hits
}

const (
	blockBytes = 64
	slots      = 8
)

// A Server answers completions and chat completions.
type Server struct {
	name, model string
	// step is the time for one token of output, or to read a block that isn't cached.
	step             time.Duration
	cache            *Cache
	running          chan struct{}
	waiting, answers atomic.Int64
}

// New returns a server that has answered nothing.
func New(name, model string, step time.Duration) *Server {
	return &Server{name: name, model: model, step: step, cache: NewCache(20_000), running: make(chan struct{}, slots)}
}

// Requests returns how many it has begun.
func (s *Server) Requests() int { return int(s.answers.Load()) }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/metrics":
		fmt.Fprintf(w, "# Simulated.\nvllm:num_requests_waiting{model_name=%[1]q} %[2]d\nvllm:num_requests_running{model_name=%[1]q} %[3]d\nvllm:kv_cache_usage_perc{model_name=%[1]q} %[4]g\n",
			s.model, s.waiting.Load(), len(s.running), 0.7*float64(len(s.running))/slots)
	case "/v1/models":
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"object":"list","data":[{"id":%q,"object":"model","owned_by":"simulation"}]}`+"\n", s.model)
	case "/v1/completions", "/v1/chat/completions":
		s.complete(w, r)
	default:
		http.NotFound(w, r)
	}
}

var seed = maphash.MakeSeed()

func blocksOf(text []byte) (blocks []uint64) {
	var chain maphash.Hash
	for chain.SetSeed(seed); len(text) >= blockBytes; text = text[blockBytes:] {
		_, _ = chain.Write(text[:blockBytes]) // it never fails
		blocks = append(blocks, chain.Sum64())
	}
	return blocks
}

func (s *Server) complete(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Prompt, Messages json.RawMessage
		Stream           bool
	}
	if body, err := io.ReadAll(r.Body); err != nil || json.Unmarshal(body, &request) != nil {
		http.Error(w, "the body is not JSON", http.StatusBadRequest)
		return
	}
	s.answers.Add(1)
	s.waiting.Add(1)
	select {
	case s.running <- struct{}{}:
		s.waiting.Add(-1)
		defer func() { <-s.running }()
	case <-r.Context().Done():
		s.waiting.Add(-1)
		return
	}
	work := func(steps int) bool {
		select {
		case <-time.After(time.Duration(steps) * s.step):
			return true
		case <-r.Context().Done():
			return false
		}
	}
	blocks := blocksOf(append(request.Prompt, request.Messages...))
	hits := s.cache.Use(blocks)
	text := fmt.Sprintf("This is simulated server %s, which had %d of %d blocks cached.", s.name, hits, len(blocks))
	words := strings.SplitAfter(text, " ")
	if !request.Stream {
		if w.Header().Set("Content-Type", "application/json"); work(len(blocks) - hits + len(words)) {
			fmt.Fprintln(w, s.completion(r, "message", text))
		}
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for steps := len(blocks) - hits; len(words) > 0 && work(steps+1); steps, words = 0, words[1:] {
		fmt.Fprintf(w, "data: %s\n\n", s.completion(r, "delta", words[0]))
		_ = http.NewResponseController(w).Flush()
	}
	fmt.Fprint(w, "data: [DONE]\n\n")
}

func (s *Server) completion(r *http.Request, part, text string) string {
	choice := fmt.Sprintf(`%q:{"role":"assistant","content":%q}`, part, text)
	if r.URL.Path == "/v1/completions" {
		choice = fmt.Sprintf(`"text":%q`, text)
	}
	return fmt.Sprintf(`{"id":"simulated","model":%q,"choices":[{"index":0,%s}]}`, s.model, choice)
}
