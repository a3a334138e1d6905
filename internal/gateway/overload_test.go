package gateway_test

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/modelsim"
)

// The pool of BenchmarkOverload.
const (
	overloadServers = 4
	overloadSlots   = 8 // as in a simulated server
	overloadStep    = 20 * time.Millisecond
	overloadLasts   = 30 * time.Second
)

// A countedServer notes how many requests a simulated server has.
type countedServer struct {
	http.Handler
	now  atomic.Int64
	mu   sync.Mutex
	most int64
}

func (s *countedServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		s.mu.Lock()
		s.most = max(s.most, s.now.Add(1))
		s.mu.Unlock()
		defer s.now.Add(-1)
	}
	s.Handler.ServeHTTP(w, r)
}

// A clientGroup sends a share of the load.
type clientGroup struct {
	header http.Header
	mu     sync.Mutex
	sent   int
	delays []time.Duration // to the first token, of those that were served
}

// stream returns how long the whole request took.
func (g *clientGroup) stream(b *testing.B, front *httptest.Server) time.Duration {
	// The padding is not part of the prompt. It gives each waiting request a body that would show in the heap.
	body := `{"model": "m", "prompt": "hi", "stream": true, "user": "` + strings.Repeat("x", 8000) + `"}`
	request, _ := http.NewRequestWithContext(b.Context(), http.MethodPost, front.URL+"/v1/completions", strings.NewReader(body))
	request.Header = g.header.Clone()
	began := time.Now()
	response, err := front.Client().Do(request)
	if !assert.NoError(b, err) {
		return 0
	}
	defer response.Body.Close()
	tokens := bufio.NewReader(response.Body)
	_, _ = tokens.Peek(1)
	delay := time.Since(began)
	_, _ = io.Copy(io.Discard, tokens)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.sent++; response.StatusCode == http.StatusOK {
		g.delays = append(g.delays, delay)
	}
	return time.Since(began)
}

func (g *clientGroup) p99() time.Duration {
	slices.Sort(g.delays)
	return g.delays[len(g.delays)*99/100]
}

func (g *clientGroup) servedPercent() float64 { return 100 * float64(len(g.delays)) / float64(g.sent) }

func heapMB() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6
}

// BenchmarkOverload offers simulated servers twice what they can serve, through the proxy and in real time.
// A tenth of the requests have a high priority, a tenth are a quiet tenant's, and the rest are a flood.
func BenchmarkOverload(b *testing.B) {
	for _, c := range [][2]string{{"without-flow-control", ""}, {"with-flow-control", fmt.Sprintf("wait = '2s'\nmax_in_flight = %d\n", overloadSlots)}} {
		b.Run(c[0], func(b *testing.B) {
			for b.Loop() {
				overload(b, c[1])
			}
		})
	}
}

func overload(b *testing.B, keys string) {
	var servers []*server
	var counted []*countedServer
	for i := range overloadServers {
		counted = append(counted, &countedServer{Handler: modelsim.New(fmt.Sprint(i), "m", overloadStep)})
		servers = append(servers, newServer(b, "", counted[i]))
	}
	r := start(b, keys+"priorities = { chat = 1 }"+endpoints(servers...))
	front := r.proxy()
	chat, quiet, flood := &clientGroup{header: from("flood", "chat")}, &clientGroup{header: from("quiet", "")}, &clientGroup{header: from("flood", "")}
	meanGap := float64(quiet.stream(b, front)) / (2 * overloadServers * overloadSlots)

	var clients sync.WaitGroup
	var heaps []float64
	var busy, samples int64
	random, began := rand.New(rand.NewPCG(1, 2)), time.Now()
	for next := time.Duration(0); next < overloadLasts; next += time.Duration(random.ExpFloat64() * meanGap) {
		time.Sleep(next - time.Since(began))
		if next > overloadLasts/6 { // by now the queue is full
			for _, s := range counted {
				busy, samples = busy+min(s.now.Load(), overloadSlots), samples+overloadSlots
			}
		}
		if next > overloadLasts/3 && heaps == nil {
			heaps = append(heaps, heapMB())
		}
		group := []*clientGroup{chat, quiet, flood}[min(random.IntN(10), 2)]
		clients.Go(func() { group.stream(b, front) })
	}
	heaps = append(heaps, heapMB())
	clients.Wait()

	var most int64
	for _, s := range counted {
		most = max(most, s.most)
	}
	require.True(b, keys == "" || most <= overloadSlots, "a server had %d requests", most)
	for unit, value := range map[string]float64{
		"ns/op": 0, "offered/s": float64(time.Second) / meanGap, "most-on-a-server": float64(most), "slots-busy-%": 100 * float64(busy) / float64(samples),
		"high-p99-ms": float64(chat.p99().Milliseconds()), "high-served-%": chat.servedPercent(),
		"quiet-p99-ms": float64(quiet.p99().Milliseconds()), "quiet-served-%": quiet.servedPercent(), "flood-served-%": flood.servedPercent(),
		"heap-at-10s-MB": heaps[0], "heap-at-30s-MB": heaps[1],
	} {
		b.ReportMetric(value, unit)
	}
}
