package plugins_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

const bigOrSmall = `"spec": {"claims": [{"name": "gpu", "first_available": [{"name": "big", "demand": {"h100": 1}}, {"name": "small", "demand": {"l4": 2}}]}]}`

func TestClaimsFallBackAndGiveBackTheVeryDevices(t *testing.T) {
	for _, profile := range []string{filterAndScorer("prioritized-list"), `scorers = [{ plugin = "prioritized-list" }]`} {
		r := wasm.open(t, profile).over(`{"id": "none", "capacity": {"l4": 1}} {"id": "mixed", "capacity": {"h100": 1, "l4": 3}}`)
		for id, want := range []engine.Allocation{{Choice: "big", Demand: berth.Resources{"h100": berth.Units(1)}}, {Choice: "small", Demand: berth.Resources{"l4": berth.Units(2)}}} {
			d := r.decide(fmt.Sprintf(`{"id": "%d", %s}`, id, bigOrSmall))
			assert.Equal(t, []berth.Placement{{Candidate: "mixed", Count: 1, Score: 1, Allocations: map[string]engine.Allocation{"gpu": want}}}, d.Placements)
		}
		assert.Equal(t, "0 of 2 candidates fit: 2 no room for claim gpu (big or small)", r.decide(`{"id": "2", `+bigOrSmall+`}`).Reason)

		require.NoError(t, r.Release("0"))
		state, err := r.Candidate("mixed")
		require.NoError(t, err)
		assert.Equal(t, berth.Resources{"l4": berth.Units(2)}, state.Reserved)
		assert.Empty(t, r.decide(`{"id": "no claims"}`, berth.Explain()).Explain.Candidates[0].Scores)
	}
}

func TestClaimsAreScoredByTheirPlaceInTheList(t *testing.T) {
	const nodes = `{"id": "first", "capacity": {"a": 1}} {"id": "second", "capacity": {"b": 1}} {"id": "third", "capacity": {"c": 1}}`
	const request = `{"id": "r", "spec": {"claims": [{"name": "x", "first_available": [{"name": "a", "demand": {"a": 1}}, {"name": "b", "demand": {"b": 1}}, {"name": "c", "demand": {"c": 1}}]}]}}`
	r := wasm.open(t, filterAndScorer("prioritized-list")).over(nodes)
	assert.Equal(t, engine.Score{Raw: new(7.0), Score: 0.5, Weight: 2}, r.decide(request, berth.Explain()).Explain.Candidates[1].Scores["prioritized-list"])
	r = wasm.open(t, `scorers = [{ plugin = "prioritized-list", normalize = "max" }]`).over(nodes)
	assert.Equal(t, map[string]float64{"first": 1, "second": 0.875, "third": 0.75}, r.totals(request))
}

func TestClaimsLowerTheRoomOfAGang(t *testing.T) {
	r := wasm.open(t, filterAndScorer("prioritized-list")+"\n"+`picker = { plugin = "topology", config = { levels = ["host"] } }`)
	r.over(`{"id": "three", "labels": {"host": "3"}, "capacity": {"cpu": 99, "h100": 1, "l4": 5}} {"id": "eight", "labels": {"host": "8"}, "capacity": {"cpu": 9, "h100": 8}}`)
	for count, want := range map[int]map[string]int{2: {"three": 2}, 4: {"eight": 4}, 10: {"three": 3, "eight": 7}, 12: nil} {
		assert.Equal(t, want, members(r.decide(fmt.Sprintf(`{"id": "r", "count": %d, "demand": {"cpu": 1}, %s}`, count, bigOrSmall), berth.DryRun())))
	}
}

type testClaim struct {
	Name         string            `json:"name"`
	Alternatives []testAlternative `json:"first_available"`
}

type testAlternative struct {
	Name   string         `json:"name"`
	Demand map[string]int `json:"demand"`
}

// bruteForce tries every combination in order, and takes the first that fits out of free.
func bruteForce(claims []testClaim, own, free map[string]int) (choices string, ok bool) {
	combinations := 1
	for _, c := range claims {
		combinations *= len(c.Alternatives)
	}
	for n := range combinations {
		left, fits, rest := maps.Clone(free), true, combinations
		take := func(demand map[string]int) {
			for resource, amount := range demand {
				left[resource] -= amount
				fits = fits && left[resource] >= 0
			}
		}
		take(own)
		choices = ""
		for _, c := range claims {
			rest /= len(c.Alternatives)
			a := c.Alternatives[n/rest%len(c.Alternatives)]
			take(a.Demand)
			choices += a.Name
		}
		if fits {
			maps.Copy(free, left)
			return choices, true
		}
	}
	return "", false
}

func TestClaimsAgreeWithBruteForce(t *testing.T) {
	r := wasm.open(t, filterAndScorer("prioritized-list")+"\n"+`picker = { plugin = "topology", config = { levels = ["host"] } }`)
	amounts := func(most, entries int) *rapid.Generator[map[string]int] {
		return rapid.MapOfN(rapid.SampledFrom([]string{"a", "b", "c", "d", "e"}), rapid.IntRange(1, most), min(entries-1, 4), entries)
	}
	spelled := func(value any) []byte { text, _ := json.Marshal(value); return text }
	placed := 0
	plugintest.Check(t, func(t *rapid.T) {
		claims := make([]testClaim, rapid.IntRange(1, 4).Draw(t, "claims"))
		for i := range claims {
			claims[i].Name = fmt.Sprint(i)
			for j := range rapid.IntRange(1, 4).Draw(t, "alternatives") {
				claims[i].Alternatives = append(claims[i].Alternatives, testAlternative{fmt.Sprint(j), amounts(3, 2).Draw(t, "demand")})
			}
		}
		free, own, count := amounts(14, 5).Draw(t, "free"), amounts(2, 1).Draw(t, "own"), rapid.IntRange(1, 4).Draw(t, "count")
		r := rig{r.Scheduler, t}.over(fmt.Sprintf(`{"id": "n", "labels": {"host": "n"}, "capacity": %s}`, spelled(free)))
		d := r.decide(fmt.Sprintf(`{"id": "r", "count": %d, "demand": %s, "spec": {"claims": %s}}`, count, spelled(own), spelled(claims)))

		want, got := map[string]int{}, map[string]int{}
		for range count {
			choices, ok := bruteForce(claims, own, free)
			if want[choices]++; !ok {
				require.Equal(t, berth.StatusUnschedulable, d.Status)
				return
			}
		}
		for _, p := range d.Placements {
			choices := ""
			for _, c := range claims {
				choices += p.Allocations[c.Name].Choice
			}
			got[choices] += p.Count
		}
		require.Equal(t, want, got, d.Reason)
		state, _ := r.Candidate("n")
		for resource, left := range free {
			require.EqualValues(t, left*1000, state.Capacity[resource].Milli()-state.Reserved[resource].Milli())
		}
		require.NoError(t, r.Release("r"))
		state, _ = r.Candidate("n")
		require.Empty(t, state.Reserved)
		placed++
	})
	assert.Greater(t, placed, 100)
}

func TestTheSearchForClaimsIsBounded(t *testing.T) {
	// Nine claims, each for any one of eight devices.
	claims := make([]testClaim, 9)
	for i := range claims {
		claims[i].Name = fmt.Sprint(i)
		for device := range 8 {
			claims[i].Alternatives = append(claims[i].Alternatives, testAlternative{fmt.Sprint(device), map[string]int{fmt.Sprint(device): 1}})
		}
	}
	spec, _ := json.Marshal(map[string][]testClaim{"claims": claims})
	nodes := func(spare func(i int) int64) (candidates []berth.Candidate) {
		for i := range 500 {
			c := berth.Candidate{ID: fmt.Sprint(i), Capacity: berth.Resources{}}
			for device := range 8 {
				c.Capacity[fmt.Sprint(device)] = berth.Milli(1000 + spare(i))
			}
			candidates = append(candidates, c)
		}
		return candidates
	}
	r := wasm.open(t, filterAndScorer("prioritized-list")).with(nodes(func(int) int64 { return 0 })...)
	assert.Equal(t, "0 of 500 candidates fit: 500 the claims have too many combinations to search", r.decide(`{"id": "r", "spec": `+string(spec)+`}`).Reason)
	r.with(nodes(func(i int) int64 { return int64(i) })...).refusesSpec(string(spec), "spec.claims: the claims have too many combinations")
}

func TestMalformedClaims(t *testing.T) {
	r := wasm.open(t, `scorers = [{ plugin = "prioritized-list" }]`).over(`{"id": "a"}`)
	const one = `{"name": "x", "first_available": [{"name": "a"}]}`
	for claims, want := range map[string]string{
		`{}`:                          "spec.claims: found object; want a list",
		`[{"name": "x", "first": 1}]`: `spec.claims: unknown key "first"`,
		`[{"name": "x"}]`:             "spec.claims: claim x: first_available has 0 alternatives; want 1 to 8",
		`[{"name": "x", "first_available": [{}` + strings.Repeat(`, {}`, 8) + `]}]`: "has 9 alternatives",
		`[{"first_available": [{"name": "a"}]}]`:                                    "spec.claims: [0]: a name is missing",
		`[` + one + `, ` + one + `]`:                                                `spec.claims: [1]: the name "x" is used twice`,
		`[{"name": "x", "first_available": [{"name": "a", "demand": {"": 1}}]}]`:    "first_available[0].demand: a name is missing",
		`[{"name": "x", "first_available": [{"name": "a", "demand": {"l4": -1}}]}]`: "spec.claims: amount -1 is negative",
	} {
		r.refusesSpec(`{"claims": `+claims+`}`, want)
	}
}
