package plugins_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

var levels = []string{"block", "rack", "host"}

func topology(config string) string {
	return `scorers = [{ plugin = "metric", config = { metric = "total" } }]
		picker = { plugin = "topology", config = { levels = ["block", "rack", "host"]` + config + ` } }`
}

// host has an id such as "b1/r1/h1", or with more after that if it shares its path.
func host(id string, room int) berth.Candidate {
	c := berth.Candidate{ID: id, Labels: map[string]string{}, Capacity: berth.Resources{"gpu": berth.Units(int64(room))}}
	for i, value := range strings.SplitN(id, "/", 4) {
		if i < len(levels) {
			c.Labels[levels[i]] = value
		}
	}
	return c
}

func gang(count int, topology string) string {
	return fmt.Sprintf(`{"id": "gang", "count": %d, "demand": {"gpu": 1}, "spec": {"topology": {%s}}}`, count, topology)
}

const inOneRack = `"mode": "required", "level": "rack"`

func TestARefusalSaysWhatIsLargest(t *testing.T) {
	r := wasm.open(t, topology("")).with(host("b1/r7/a", 40), host("b2/r7/a", 23), host("b2/r7/b", 25), host("unlabeled", 999))
	for request, want := range map[string]string{
		gang(64, inOneRack): "no rack holds 64 members; the largest, b2/r7, holds 48",
		gang(48, inOneRack+`, "slice_level": "host", "slice_size": 4`): "no rack holds 48 members in slices of 4 per host; the largest, b2/r7, holds 44",
		gang(89, `"mode": "preferred", "level": "host"`):               "there is no room for 89 members; all candidates together hold 88",
		`{"id": "r", "only": ["unlabeled"]}`:                           "no candidate that fits has all of the labels block, rack, host",
	} {
		assert.Equal(t, want, r.decide(request).Reason)
	}
}

func TestMalformedTopologies(t *testing.T) {
	r := wasm.open(t, topology("")).with(host("b/r/h", 8))
	for spec, want := range map[string]string{
		`"mode": "strict"`:                                      `mode is "strict"`,
		`"mode": "required"`:                                    `level is ""; want one of block, rack, host`,
		`"mode": "required", "level": "row"`:                    `level is "row"`,
		`"level": "rack"`:                                       "level has no effect in mode unconstrained",
		`"slice_size": 2`:                                       `slice_level is ""`,
		`"slice_level": "host"`:                                 "slice_size is missing",
		`"slice_level": "host", "slice_size": 3`:                "slice_size 3 doesn't divide the count of 4",
		inOneRack + `, "slice_level": "block", "slice_size": 2`: "slice_level block is wider than level rack",
		`"tier": "rack"`:                                        `unknown key "tier"`,
	} {
		r.refusesSpec(`{"topology": {`+spec+`}}`, "picker topology: spec.topology: "+want)
	}
	for config, want := range map[string]string{"": "config.levels is missing", `levels = ["a", "a"]`: "each once", `levels = ["a"], algorithm = "worst"`: `config.algorithm is "worst"`} {
		_, err := native.load(t, `picker = { plugin = "topology", config = { `+config+` } }`)
		assert.ErrorContains(t, err, want)
	}
}

func TestTheAlgorithmCanBeOverridden(t *testing.T) {
	rack := []berth.Candidate{host("b/r/a", 5), host("b/r/b", 4), host("b/r/c", 2), host("b/r/d", 1)}
	d := wasm.open(t, topology(`, algorithm = "least-free-capacity"`)).with(rack...).decide(gang(7, inOneRack))
	assert.Equal(t, map[string]int{"b/r/b": 4, "b/r/c": 2, "b/r/d": 1}, members(d))
	d = wasm.open(t, topology(`, algorithm = "best-fit"`)).with(rack...).decide(gang(7, ""))
	assert.Equal(t, map[string]int{"b/r/a": 5, "b/r/c": 2}, members(d))
}

func TestScoresBreakOnlyTheTiesThatWouldFallToThePath(t *testing.T) {
	rated := func(id string, room int, total float64) berth.Candidate {
		c := host(id, room)
		c.Metrics = map[string]float64{"total": total}
		return c
	}
	hosts := []berth.Candidate{rated("b/r1/a", 2, 0.9), rated("b/r1/b", 2, 0.1), rated("b/r2/a", 2, 0.6), rated("b/r2/b", 2, 0.7), rated("b/r3/a", 5, 1)}
	assert.Equal(t, map[string]int{"b/r1/a": 2}, members(wasm.open(t, topology("")).with(hosts...).decide(gang(2, inOneRack))))
	assert.Equal(t, map[string]int{"b/r2/b": 2}, members(wasm.open(t, topology(", use_scores = true")).with(hosts...).decide(gang(2, inOneRack))))
}

func TestCandidatesMayShareTheirWholePath(t *testing.T) {
	r := wasm.open(t, topology("")).with(host("b/r/h/z", 2), host("b/r/h/y", 2), host("b/r/g", 3))
	assert.Equal(t, map[string]int{"b/r/h/y": 2}, members(r.decide(gang(2, ""), berth.DryRun())))
	assert.Equal(t, map[string]int{"b/r/h/y": 2, "b/r/h/z": 2}, members(r.decide(gang(4, `"mode": "required", "level": "host"`))))
}

func TestGangProperties(t *testing.T) {
	r := wasm.open(t, topology(""))
	domain := func(id string, level int) string { return strings.Join(strings.Split(id, "/")[:level+1], "/") }
	plugintest.Check(t, func(t *rapid.T) {
		var hosts []berth.Candidate
		for _, id := range rapid.SliceOfNDistinct(rapid.StringMatching(`b[12]/r[123]/h(1|2|10)(/twin)?`), 1, 20, rapid.ID).Draw(t, "hosts") {
			hosts = append(hosts, host(id, rapid.IntRange(0, 8).Draw(t, "room")))
		}
		mode, level := rapid.SampledFrom([]string{"required", "preferred"}).Draw(t, "mode"), rapid.IntRange(0, 2).Draw(t, "level")
		sliceLevel, size := rapid.IntRange(level, 2).Draw(t, "slice level"), rapid.IntRange(1, 4).Draw(t, "slice size")
		count := size * rapid.IntRange(1, 6).Draw(t, "slices")
		spec := fmt.Sprintf(`"slice_level": %q, "slice_size": %d`, levels[sliceLevel], size)
		if rapid.IntRange(0, 2).Draw(t, "constrained") > 0 {
			spec += fmt.Sprintf(`, "mode": %q, "level": %q`, mode, levels[level])
		} else {
			mode = "unconstrained"
		}
		r := rig{r.Scheduler, t}
		d := r.with(hosts...).decide(gang(count, spec))
		shuffled := r.with(rapid.Permutation(hosts).Draw(t, "order")...).decide(gang(count, spec))
		if d.Refusal != nil && shuffled.Refusal != nil {
			shuffled.Refusal.Seq = d.Refusal.Seq // it counts the changes to the scheduler
		}
		require.Equal(t, d, shuffled, "the order of the input doesn't matter")

		room, slots, fits := map[string]int{}, map[string]int{}, false
		for _, h := range hosts {
			room[domain(h.ID, sliceLevel)] += int(h.Capacity["gpu"].Milli() / 1000)
		}
		for path, members := range room {
			within := map[bool]string{true: domain(path, level)}[mode == "required"]
			slots[within] += members / size
			fits = fits || slots[within]*size >= count
		}
		require.Equal(t, fits, d.Status == berth.StatusPlaced, "it is refused only if it cannot fit")

		placed, inSlice, domains := 0, map[string]int{}, map[string]bool{}
		for _, p := range d.Placements {
			placed, domains[domain(p.Candidate, level)] = placed+p.Count, true
			inSlice[domain(p.Candidate, sliceLevel)] += p.Count
		}
		require.Contains(t, []int{0, count}, placed, "a gang is whole or absent")
		require.True(t, mode != "required" || len(domains) <= 1, "required never leaves its domain")
		for _, members := range inSlice {
			require.Zero(t, members%size, "a slice is never split")
		}
	})
}

// BenchmarkGang places 256 members, preferring a rack, on racks of 40 hosts in
// blocks of 16. The builds take turns, so that both see the same machine.
func BenchmarkGang(b *testing.B) {
	for _, hosts := range []int{5120, 12_800, 50_000} {
		b.Run(fmt.Sprint(hosts), func(b *testing.B) {
			var candidates []berth.Candidate
			random := rand.New(rand.NewPCG(1, 2))
			for i := range hosts {
				candidates = append(candidates, host(fmt.Sprintf("b%d/r%d/h%d", i/640, i/40%16, i), random.IntN(9)))
			}
			const profile = `picker = { plugin = "topology", config = { levels = ["block", "rack", "host"] } }`
			rigs := []rig{native.open(b, profile).with(candidates...), wasm.open(b, profile).with(candidates...)}
			request := rigs[0].parse(gang(256, `"mode": "preferred", "level": "rack"`))
			decide := func(r rig) time.Duration {
				began := time.Now()
				if d, _ := r.Schedule(b.Context(), request); d.Status != berth.StatusPlaced || r.Release(d.Request) != nil {
					b.Fatal(d)
				}
				return time.Since(began)
			}
			decide(rigs[0])
			decide(rigs[1])
			var linked, guest time.Duration
			for b.Loop() {
				linked, guest = linked+decide(rigs[0]), guest+decide(rigs[1])
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(linked.Seconds()*1e6/float64(b.N), "native-µs")
			b.ReportMetric(guest.Seconds()*1e6/float64(b.N), "wasm-µs")
			b.ReportMetric(guest.Seconds()/linked.Seconds(), "wasm/native")
		})
	}
}

// BenchmarkGangVariants times a gang of 256 over 5,120 hosts with tightest and with a leader, as ratios to best fit without one.
func BenchmarkGangVariants(b *testing.B) {
	var candidates []berth.Candidate
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 5120 {
		candidates = append(candidates, withCPUs(host(fmt.Sprintf("b%d/r%d/h%d", i/640, i/40%16, i), random.IntN(9)), random.IntN(16)))
	}
	open := func(algorithm string) rig {
		return wasm.open(b, `picker = { plugin = "topology", config = { levels = ["block", "rack", "host"], algorithm = "`+algorithm+`" } }`).with(candidates...)
	}
	bestFit, tightest := open("best-fit"), open("tightest")
	variants := []struct {
		name    string
		rig     rig
		request berth.Request
		took    time.Duration
	}{
		{name: "best-fit", rig: bestFit, request: bestFit.parse(gang(256, anywhere))},
		{name: "tightest", rig: tightest, request: bestFit.parse(gang(256, anywhere))},
		{name: "cpu-leader", rig: bestFit, request: bestFit.parse(ledGang(`{"cpu": 4}`, 256, anywhere))},
		{name: "gpu-leader", rig: bestFit, request: bestFit.parse(ledGang(`{"cpu": 4, "gpu": 1}`, 256, anywhere))},
		{name: "whole-host-leader", rig: bestFit, request: bestFit.parse(ledGang(`{"gpu": 8}`, 256, anywhere))},
	}
	decideEach := func() {
		for i := range variants {
			v, began := &variants[i], time.Now()
			if d, _ := v.rig.Schedule(b.Context(), v.request); d.Status != berth.StatusPlaced || v.rig.Release(d.Request) != nil {
				b.Fatal(d)
			}
			v.took += time.Since(began)
		}
	}
	decideEach()
	for i := range variants {
		variants[i].took = 0
	}
	for b.Loop() {
		decideEach()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(variants[0].took.Seconds()*1e6/float64(b.N), "best-fit-µs")
	for _, v := range variants[1:] {
		b.ReportMetric(v.took.Seconds()/variants[0].took.Seconds(), v.name+"/best-fit")
	}
}

// With use_scores the picker always builds the whole tree, and without a scorer that changes no order.
func TestTopologyChoosesAlikeFromOneDomainAndFromTheWholeTree(t *testing.T) {
	for seed := range plugintest.Seeds(t, 300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var candidates []berth.Candidate
		for i := range 1 + random.IntN(80) {
			c := withCPUs(host(fmt.Sprintf("b%d/r%d/h%d", i/24, i/6%4, i), random.IntN(9)), random.IntN(6))
			if random.IntN(20) == 0 {
				delete(c.Labels, []string{"block", "rack", "host"}[random.IntN(3)])
			}
			candidates = append(candidates, c)
		}
		if random.IntN(2) == 0 {
			random.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
		}
		topology := fmt.Sprintf(`"mode": %q, "level": %q`, []string{"required", "preferred"}[random.IntN(2)], []string{"block", "rack"}[random.IntN(2)])
		members, algorithm := 1+random.IntN(1<<random.IntN(8)), []string{"best-fit", "least-free-capacity", "tightest"}[random.IntN(3)]
		request := []string{gang(members, topology), ledGang(`{"cpu": 5, "gpu": 2}`, members, topology)}[random.IntN(2)]
		if !strings.Contains(request, "roles") && random.IntN(2) == 0 { // beside a leader, two candidates on one host add a division to the whole tree
			twin := candidates[0]
			twin.ID = "twin"
			candidates = append(candidates, twin)
		}
		var decisions []berth.Decision
		for _, scores := range []bool{false, true} {
			profile := fmt.Sprintf(`picker = { plugin = "topology", config = { levels = ["block", "rack", "host"], algorithm = %q, use_scores = %v } }`, algorithm, scores)
			decisions = append(decisions, native.open(t, profile).with(candidates...).decide(request))
		}
		require.Equal(t, decisions[1], decisions[0], "seed %d", seed)
	}
}
