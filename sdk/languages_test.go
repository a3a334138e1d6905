package sdk_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/authoring/scaffold"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/sdk"
)

func open(t testing.TB, p berth.Profile, options ...berth.Option) *berth.Scheduler {
	config := berth.Config{CacheDir: plugintest.CacheDir(), Limits: berth.Limits{Timeout: plugintest.Patience}, Profiles: map[string]berth.Profile{"default": p}}
	s, err := berth.New(t.Context(), config, append(options, berth.WithSeed(1))...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

func gpu(milli int64) berth.Resources { return berth.Resources{"gpu": sdk.Milli(milli)} }

func TestTheOtherSDKsCoverTheWholeABI(t *testing.T) {
	for _, language := range []string{"c", "rust"} {
		t.Run(language, func(t *testing.T) {
			var log bytes.Buffer
			probe := berth.Entry{Name: "probe", Wasm: plugintest.Compile(t, filepath.Join("testdata", language)), Config: []byte(`{"a":1}`)}
			s := open(t, berth.Profile{Filters: []berth.Entry{probe}, Scorers: []berth.Entry{probe}, Picker: &probe},
				berth.WithClock(func() time.Time { return time.Unix(1234, 0) }), berth.WithLogger(hclog.New(&hclog.LoggerOptions{Output: &log})))
			assert.Contains(t, log.String(), `[WARN]  plugin says: plugin=probe text="configured"`)
			require.NoError(t, s.Put(
				berth.Candidate{ID: "z", Capacity: berth.Resources{"gpu": sdk.Units(2), "gpu/0": {}}, Used: gpu(500), Metrics: map[string]float64{"load": 0.5}},
				berth.Candidate{ID: "x", Capacity: gpu(4000), Labels: map[string]string{"zone": "c"}, Sets: map[string][]string{"tags": strings.Fields("a b c d e f g h i j")}},
				berth.Candidate{ID: "y", Capacity: gpu(8000), Labels: map[string]string{"zone": "b"}},
			))

			d, err := s.Schedule(t.Context(), berth.Request{ID: "gang", Count: 2, Demand: gpu(1000), Labels: map[string]string{"app": "web"}}, berth.Explain())
			require.NoError(t, err)
			member := func(choice string) berth.Placement {
				return berth.Placement{Candidate: "y", Count: 1, Score: 0.8, Allocations: map[string]engine.Allocation{"extra": {Choice: choice, Demand: gpu(250)}}}
			}
			assert.Equal(t, []berth.Placement{member("first"), member("later")}, d.Placements)
			assert.Equal(t, []string{"x"}, d.Fallbacks)
			assert.Equal(t, "no zone", d.Explain.Candidates[2].Reason)
			require.NoError(t, s.Restore(berth.Reservation{Request: berth.Request{ID: "brief"}, Placements: []berth.Placement{{Candidate: "x", Count: 1}}}))
			require.NoError(t, s.Abort("brief"))

			ask := berth.Request{ID: "ask", Count: 3, Demand: gpu(1500), Labels: map[string]string{"mark": ""}, Spec: map[string]json.RawMessage{"long": bytes.Repeat([]byte("1"), 100_000)}}
			d, _ = s.Schedule(t.Context(), ask)
			assert.Equal(t, `filter probe: 2 1 aborted z none 3 0 2 5 2000 500 5 1 1 0 0 x c a b c d e f g h i j 1 2 4 0 4000 0 99 2 2 0 0 y b 2 1 8 25 8000 2500 99 3 3 2 2 `+
				`ask 3 gpu 1500 1500 100000 none gpu gpu/0 1234 372 {"a":1}`, strings.TrimSpace(d.Reason))

			led := berth.Request{ID: "led", Labels: map[string]string{"roles": "tell"}, Roles: []berth.Role{{Name: "worker", Count: 2, Demand: gpu(1000)}, {Name: "leader", Count: 1, Demand: gpu(750)}}}
			d, _ = s.Schedule(t.Context(), led)
			assert.Equal(t, "leader 1 1 8 gpu 750 worker 2 5 8 gpu 1000 4 5500 1", strings.TrimSpace(d.Reason))
			led.Labels["roles"] = "place"
			d, _ = s.Schedule(t.Context(), led)
			require.Len(t, d.Placements, 2, d.Reason)
			assert.Equal(t, []string{"worker", "y", "leader", "z"}, []string{d.Placements[0].Role, d.Placements[0].Candidate, d.Placements[1].Role, d.Placements[1].Candidate})

			ask.Labels["mark"] = "panic"
			_, err = s.Schedule(t.Context(), ask)
			var fault *sdk.Fault
			require.ErrorAs(t, err, &fault)
			assert.Regexp(t, `^panic: \S+\.(c|rs):\d+.* assertion failed: n == 0$`, fault.Message)
			assert.Regexp(t, `[.:]explode`, fault.Stack)
		})
	}
}

func TestTheOtherSDKsGetParsedSettingsAndSpec(t *testing.T) {
	for _, language := range []string{"c", "rust"} {
		t.Run(language, func(t *testing.T) {
			echo := plugintest.Compile(t, filepath.Join("testdata", language+"-settings"))
			for config, want := range map[string]string{``: "1 null", `{"name": "old", "best": 2, "name": "caf\u00e9"}`: "2 café"} {
				s := open(t, berth.Profile{Picker: &berth.Entry{Name: "echo", Wasm: echo, Config: []byte(config)}})
				require.NoError(t, s.Put(berth.Candidate{ID: "a"}, berth.Candidate{ID: "b"}, berth.Candidate{ID: "c"}))
				for range 2 { // the settings outlast a call
					d, _ := s.Schedule(t.Context(), berth.Request{ID: "r", Spec: map[string]json.RawMessage{"value": []byte(`{"a": [1.5, true, false, null, [], {}], "b\"": {"c": "", "d": [2e0]}}`)}})
					assert.Equal(t, want+` { a [ 15 true false null [ ] { } ] b" { c  d [ 20 ] } } null`, strings.TrimSpace(d.Reason))
				}
			}
		})
	}
}

// headroom is the scorer that berth plugin new writes, to be linked natively.
type headroom struct{}

func (headroom) Score(b *sdk.Batch, scores []float64) error {
	for i := range scores {
		scores[i] = 1
	}
	for _, d := range b.Request().Demands() {
		taken, demand := b.Taken(d.Resource), d.Amount.Float()
		for i, capacity := range b.Capacity(d.Resource) {
			if left := 1 - (taken[i]+demand)/capacity; left < scores[i] {
				scores[i] = left
			}
		}
	}
	return nil
}

func exampleScorer(t testing.TB, language string) berth.Entry {
	if language == "native" {
		return berth.Entry{Name: "scorer", Native: new(sdk.Define(sdk.Manifest{Name: "scorer"}, func() *headroom { return new(headroom) }))}
	}
	dir := filepath.Join(t.TempDir(), "scorer")
	_, err := scaffold.New(dir, language, "scorer")
	require.NoError(t, err)
	return berth.Entry{Name: "scorer", Wasm: plugintest.Compile(t, dir)}
}

func cluster(t testing.TB, scorer berth.Entry, candidates int) *berth.Scheduler {
	s, r := open(t, berth.Profile{Scorers: []berth.Entry{scorer}}), rand.New(rand.NewPCG(plugintest.Seed(t), 2))
	for i := range candidates {
		require.NoError(t, s.Put(berth.Candidate{
			ID:       fmt.Sprint(i),
			Capacity: berth.Resources{"cpu": sdk.Units(64), "memory": sdk.Units(256)},
			Used:     berth.Resources{"cpu": sdk.Milli(r.Int64N(50_000)), "memory": sdk.Units(r.Int64N(240))},
		}))
	}
	return s
}

// distinct makes requests that never repeat.
func distinct(i int) berth.Request {
	return berth.Request{ID: "r", Demand: berth.Resources{"cpu": sdk.Milli(int64(100 + i%9000)), "memory": sdk.Milli(int64(1000 + i/9000))}}
}

func TestTheExampleScorerScoresAlikeInEachLanguage(t *testing.T) {
	const candidates = 5001 // odd, so a SIMD loop has a remainder
	want, err := cluster(t, exampleScorer(t, "native"), candidates).Evaluate(t.Context(), distinct(0))
	require.NoError(t, err)
	for _, language := range []string{"go", "rust", "c"} {
		t.Run(language, func(t *testing.T) {
			scorer := exampleScorer(t, language)
			got, err := cluster(t, scorer, candidates).Evaluate(t.Context(), distinct(0))
			require.NoError(t, err)
			assert.Equal(t, want, got)
			if language != "go" {
				disassemble := exec.Command(plugintest.Tool(t, "wasm2wat"), "-")
				disassemble.Stdin = bytes.NewReader(scorer.Wasm)
				text, err := disassemble.Output()
				require.NoError(t, err)
				assert.True(t, bytes.Contains(text, []byte("f64x2.div")), "it uses SIMD")
			}
		})
	}
}

// BenchmarkLanguages takes turns between a build and the native one, over whole cycles of 5,000 candidates.
func BenchmarkLanguages(b *testing.B) {
	for _, language := range []string{"go", "rust", "c"} {
		b.Run(language, func(b *testing.B) {
			const turn = 50
			sides := []*berth.Scheduler{cluster(b, exampleScorer(b, "native"), 5000), cluster(b, exampleScorer(b, language), 5000)}
			var spent [2]time.Duration
			for n := 0; b.Loop(); n += turn {
				for side, s := range sides {
					began := time.Now()
					for i := range turn {
						if d, _ := s.Schedule(b.Context(), distinct(n+i)); len(d.Warnings) > 0 || s.Release("r") != nil {
							b.Fatal(d)
						}
					}
					spent[side] += time.Since(began)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(spent[1].Seconds()*1e6/float64(b.N*turn), "wasm-µs")
			b.ReportMetric(spent[1].Seconds()/spent[0].Seconds(), "wasm/native")
		})
	}
}
