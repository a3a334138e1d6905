package plugins_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
)

const (
	spreadProfile = `filters = [{ plugin = "spread" }, { plugin = "label-selector" }]
		scorers = [{ plugin = "spread", weight = 3 }, { plugin = "least-allocated" }]`
	oneApartInZones = `{"by": "app", "over": "zone", "max_skew": 1}`
)

func replicas(id string, count int, spec string) string {
	return fmt.Sprintf(`{"id": %q, "count": %d, "demand": {"cpu": 1}, "labels": {"app": "web"}, "spec": {%s}}`, id, count, spec)
}

// inZone is in the zone that is the first letter of its id.
func inZone(id string, cpus int) berth.Candidate {
	return berth.Candidate{ID: id, Labels: map[string]string{"zone": id[:1], "host": id}, Capacity: berth.Resources{"cpu": berth.Units(int64(cpus))}}
}

func TestSpreadOverZonesAndHostsAtOnce(t *testing.T) {
	inBothBuilds(t, spreadProfile, func(t *testing.T, r rig) {
		r.with(inZone("a1", 64), inZone("a2", 8), inZone("b1", 64), inZone("b2", 8))
		for _, list := range []string{
			`[{"by": "app", "over": "zone"}, {"by": "app", "max_per_domain": 1}]`,
			`[{"by": "app", "over": "zone"}, {"by": "app"}]`,
			`[` + oneApartInZones + `, {"by": "app", "max_skew": 1}]`,
		} {
			assert.Equal(t, map[string]int{"a1": 1, "a2": 1, "b1": 1, "b2": 1}, members(r.decide(replicas("r", 4, `"spread": `+list), berth.DryRun())), list)
		}
		assert.Equal(t, berth.StatusPlaced, r.decide(replicas("r", 4, `"spread": []`), berth.DryRun()).Status)

		r.refusesSpec(`{"spread": [{"by": "app"}, {"by": "app", "max_skew": 0}]}`, "spec.spread: constraint 2: max_skew is 0")
		r.refusesSpec(`{"spread": [{"by": "app", "maxSkew": 1}]}`, `spec.spread: unknown key "maxSkew"; want by, over, max_per_domain, max_skew`)
	})
}

func TestAFullZoneHoldsTheOthersBack(t *testing.T) {
	inBothBuilds(t, spreadProfile, func(t *testing.T, r rig) {
		r.with(inZone("a", 9), inZone("b", 9), inZone("c", 1), berth.Candidate{ID: "in no zone", Capacity: berth.Resources{"cpu": berth.Units(9)}})
		const spread = `"spread": ` + oneApartInZones
		assert.Equal(t, map[string]int{"a": 2, "b": 2, "c": 1}, members(r.decide(replicas("first", 5, spread))))
		assert.Equal(t, "0 of 4 candidates fit: 2 zone at its maximum skew of 1 for app=web, 1 insufficient cpu, 1 zone is missing", r.decide(replicas("more", 1, spread)).Reason)

		// A zone that the request may not use doesn't count.
		assert.Equal(t, map[string]int{"a": 2, "b": 2}, members(r.decide(replicas("selects", 4, spread+`, "selector": {"zone": ["a", "b"]}`), berth.DryRun())))
		assert.Equal(t, berth.StatusPlaced, r.decide(`{"exclude": ["c"],`+replicas("excludes", 4, spread)[1:], berth.DryRun()).Status)
	})
}

// With room for n in the smallest zone, the others may each have n + skew. A gang must be placed exactly up to that.
func TestSkewHoldsWithinAGangUnderEveryPicker(t *testing.T) {
	const filter = `filters = [{ plugin = "spread" }]` + "\n"
	const byTopology = filter + `picker = { plugin = "topology", config = { levels = ["zone", "host"] } }`
	rigs := []rig{native.open(t, filter+`scorers = [{ plugin = "most-allocated" }]`), native.open(t, byTopology), wasm.open(t, byTopology)}
	random := rand.New(rand.NewPCG(15, 5))
	for i := range 900 {
		var hosts []berth.Candidate
		room, skew, count, most := map[string]int{}, 1+random.IntN(3), 2+random.IntN(14), 0
		for h := range 1 + random.IntN(7) {
			id, cpus := fmt.Sprint(string("abc"[random.IntN(3)]), h), random.IntN(7)
			hosts, room[id[:1]] = append(hosts, inZone(id, cpus)), room[id[:1]]+cpus
		}
		for _, own := range room {
			most += min(own, slices.Min(slices.Collect(maps.Values(room)))+skew)
		}
		spec := fmt.Sprintf(`"spread": {"by": "app", "over": "zone", "max_skew": %d}`, skew)
		if i%3 > 0 && random.IntN(2) == 0 {
			spec += `, "topology": {"mode": "preferred", "level": "host"}`
		}
		request := replicas("r", count, spec)
		if random.IntN(3) == 0 {
			request = fmt.Sprintf(`{"id": "r", "labels": {"app": "web"}, "spec": {%s}, "roles": [
				{"name": "leader", "count": 1, "demand": {"cpu": 1}}, {"name": "worker", "count": %d, "demand": {"cpu": 1}}]}`, spec, count-1)
		}
		d := rigs[i%3].with(hosts...).decide(request, berth.DryRun())
		require.Equal(t, count <= most, d.Status == berth.StatusPlaced, "%s\n%v\n%s", request, hosts, d.Reason)
		counts := []int{}
		for zone := range room {
			counts = append(counts, 0)
			for _, p := range d.Placements {
				if p.Candidate[:1] == zone {
					counts[len(counts)-1] += p.Count
				}
			}
		}
		require.LessOrEqual(t, slices.Max(counts)-slices.Min(counts), skew, "%s\n%v", request, hosts)
	}
}

func TestALeaderOpensAZoneToItsWorkers(t *testing.T) {
	for _, picker := range []string{"", `picker = { plugin = "topology", config = { levels = ["zone", "host"] } }`} {
		r := wasm.open(t, spreadProfile+"\n"+picker).with(inZone("a", 9), inZone("b", 1))
		r.decide(`{"id": "earlier", "labels": {"app": "web"}, "only": ["a"]}`)
		d := r.decide(`{"id": "r", "labels": {"app": "web"}, "spec": {"spread": ` + oneApartInZones + `}, "roles": [
			{"name": "leader", "count": 1, "demand": {"cpu": 1}}, {"name": "worker", "count": 1, "demand": {"cpu": 2}}]}`)
		assert.Equal(t, []string{"leader b ×1", "worker a ×1"}, roles(d), d.Reason)
	}
}

// The leader goes first, and the workers then fill the zones evenly. That is tried with the leader on each host.
func TestALeaderAndUnlikeWorkersKeepASkewWheneverTheyCan(t *testing.T) {
	const filter = `filters = [{ plugin = "spread" }]` + "\n"
	rigs := []rig{native.open(t, filter), native.open(t, filter+`picker = { plugin = "topology", config = { levels = ["zone", "host"] } }`)}
	random := rand.New(rand.NewPCG(15, 6))
	for i := range 2000 {
		skew, workers, leaderCPUs, workerCPUs := 1+random.IntN(2), 1+random.IntN(5), 1+random.IntN(3), 1+random.IntN(3)
		var hosts []berth.Candidate
		for h := range 1 + random.IntN(5) {
			hosts = append(hosts, inZone(fmt.Sprint(string("abc"[random.IntN(3)]), h), random.IntN(8)))
		}
		r, earlier := rigs[i%2].with(hosts...), map[string]int{}
		for _, h := range hosts {
			members := random.IntN(2)
			if earlier[h.ID[:1]] += members; members > 0 {
				r.decide(fmt.Sprintf(`{"id": %q, "labels": {"app": "web"}, "only": [%[1]q]}`, h.ID))
			}
		}
		fewest := func(counts map[string]int) int { return slices.Min(slices.Collect(maps.Values(counts))) }
		fitsWithLeaderOn := func(home berth.Candidate) bool {
			counts, room := maps.Clone(earlier), map[string]int{}
			if counts[home.ID[:1]]++; counts[home.ID[:1]] > fewest(earlier)+skew {
				return false
			}
			for _, h := range hosts {
				free := int(h.Capacity["cpu"].Milli() / 1000)
				if h.ID == home.ID {
					free -= leaderCPUs
				}
				if room[h.ID[:1]] += free / workerCPUs; free < 0 {
					return false
				}
			}
			for range workers {
				zones := slices.Sorted(maps.Keys(counts))
				open := slices.IndexFunc(zones, func(z string) bool { return room[z] > 0 && counts[z] < fewest(counts)+skew })
				if open < 0 {
					return false
				}
				counts[zones[open]]++
				room[zones[open]]--
			}
			return true
		}
		request := fmt.Sprintf(`{"id": "r", "labels": {"app": "web"}, "spec": {"spread": {"by": "app", "over": "zone", "max_skew": %d}}, "roles": [
			{"name": "leader", "count": 1, "demand": {"cpu": %d}}, {"name": "worker", "count": %d, "demand": {"cpu": %d}}]}`, skew, leaderCPUs, workers, workerCPUs)
		d := r.decide(request, berth.DryRun())
		require.Equal(t, slices.ContainsFunc(hosts, fitsWithLeaderOn), d.Status == berth.StatusPlaced, "%d: %s\n%v %v\n%s", i, request, hosts, earlier, d.Reason)
	}
}
