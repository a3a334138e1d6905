package plugins_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
)

func ledGang(leader string, workers int, topology string) string {
	return fmt.Sprintf(`{"id": "gang", "spec": {"topology": {%s}}, "roles": [
		{"name": "worker", "count": %d, "demand": {"gpu": 1}}, {"name": "leader", "count": 1, "demand": %s}]}`, topology, workers, leader)
}

func twoRoles(prefill, decode int, topology string) string {
	return fmt.Sprintf(`{"id": "gang", "spec": {"topology": {%s}}, "roles": [
		{"name": "prefill", "count": %d, "demand": {"gpu": 1}}, {"name": "decode", "count": %d, "demand": {"gpu": 1}}]}`, topology, prefill, decode)
}

// roles spells placements like "worker b/r1/h1 ×4".
func roles(d berth.Decision) (spelled []string) {
	for _, p := range d.Placements {
		spelled = append(spelled, fmt.Sprint(p.Role, " ", p.Candidate, " ×", p.Count))
	}
	return spelled
}

func withCPUs(c berth.Candidate, cpus int) berth.Candidate {
	c.Capacity["cpu"] = berth.Units(int64(cpus))
	return c
}

func TestALeaderSharesARackWithItsWorkers(t *testing.T) {
	inBothBuilds(t, topology(""), func(t *testing.T, r rig) {
		r.with(host("b/r1/h1", 4), withCPUs(host("b/r2/head", 0), 4), host("b/r2/h1", 3), host("b/r2/h2", 3), withCPUs(host("b/r3/head", 0), 4))
		d := r.decide(ledGang(`{"cpu": 4}`, 4, inOneRack), berth.DryRun())
		assert.Equal(t, []string{"worker b/r2/h1 ×3", "worker b/r2/h2 ×1", "leader b/r2/head ×1"}, roles(d))

		for request, want := range map[string]string{
			ledGang(`{"cpu": 4}`, 7, inOneRack): "no rack holds 7 members beside the leader; the largest with room for the leader, b/r2, holds 6",
			ledGang(`{"gpu": 1}`, 10, anywhere): "there is no room for 10 members beside the leader; all candidates together hold 9",
			twoRoles(2, 7, inOneRack):           "no rack holds all roles together; even alone, at most 6 of the 7 members of the role decode would fit",
			twoRoles(2, 9, anywhere):            "there is no room for all roles together; each role would fit alone",
			ledGang(`{"cpu": 5}`, 1, anywhere):  "for the role leader, 0 of 5 candidates fit: 5 insufficient cpu",
		} {
			assert.Equal(t, want, r.decide(request).Reason)
		}
	})
}

func TestPrefillAndDecodeGetTheirOwnDevicesAndSelectors(t *testing.T) {
	profile := `filters = [{ plugin = "label-selector" }, { plugin = "devices" }]
		picker = { plugin = "topology", config = { levels = ["rack"] } }`
	inBothBuilds(t, profile, func(t *testing.T, r rig) {
		r.over(`{"id": "a", "labels": {"rack": "1", "link": "fast"}, "capacity": {"gpu/0": 1, "gpu/1": 1}}
			{"id": "b", "labels": {"rack": "2", "link": "fast"}, "capacity": {"gpu/0": 1, "gpu/1": 1}}
			{"id": "c", "labels": {"rack": "2"}, "capacity": {"gpu/0": 1}}`)
		d := r.decide(`{"id": "serve", "spec": {"topology": {` + inOneRack + `}}, "roles": [
			{"name": "prefill", "count": 2, "spec": {"devices": {"gpu": 1}, "selector": {"link": "fast"}}},
			{"name": "decode", "count": 2, "spec": {"devices": {"gpu": 0.5}}}]}`)
		assert.Equal(t, []string{"b:[gpu/0]", "b:[gpu/1]", "c:[gpu/0]", "c:[gpu/0]"}, devicesOf(d))
	})
}

func TestOnlyWorkersHaveSlices(t *testing.T) {
	r := wasm.open(t, topology("")).with(host("b/r/h1", 5), host("b/r/h2", 4))
	const slicesOfFour = inOneRack + `, "slice_level": "host", "slice_size": 4`
	assert.Equal(t, []string{"worker b/r/h1 ×4", "worker b/r/h2 ×4", "leader b/r/h1 ×1"}, roles(r.decide(ledGang(`{"gpu": 1}`, 8, slicesOfFour), berth.DryRun())))
	d := r.decide(`{"id": "r", "roles": [{"name": "a", "count": 4}, {"name": "b", "count": 4}], "spec": {"topology": {` + slicesOfFour + `}}}`)
	assert.Contains(t, d.Reason, "these roles cannot have slices")
}

// A puzzle is a small cluster and a request with roles.
type puzzle struct {
	hosts []berth.Candidate
	roles []berth.Role
	// perHost and perRack, unless they are 0, are the most members of all roles together.
	perHost, perRack int
	// sliceSize, if above 1, binds the last role's members to hosts.
	sliceSize int
}

func drawPuzzle(random *rand.Rand, counts ...int) (p puzzle) {
	amounts := func(most int) berth.Resources {
		return berth.Resources{"gpu": berth.Units(random.Int64N(int64(most) + 1)), "cpu": berth.Units(random.Int64N(int64(most) + 1))}
	}
	for i := range 1 + random.IntN(6) {
		c := host(fmt.Sprintf("b%d/r%d/h%d", random.IntN(2), random.IntN(2), i), 0)
		c.Capacity, c.Labels["pool"], c.Labels["path"] = amounts(8), fmt.Sprint(random.IntN(2)), rackOf(c.ID)
		p.hosts = append(p.hosts, c)
	}
	for i, count := range counts {
		role := berth.Role{Name: fmt.Sprint("role", i), Count: count, Demand: amounts(3)}
		if random.IntN(4) == 0 {
			role.Spec = map[string]json.RawMessage{"selector": json.RawMessage(`{"pool": "1"}`)}
		}
		p.roles = append(p.roles, role)
	}
	return p
}

func (p puzzle) request(topology string) string {
	spec, spread := map[string]json.RawMessage{}, []map[string]any{}
	if p.sliceSize > 1 {
		topology += fmt.Sprintf(`, "slice_level": "host", "slice_size": %d`, p.sliceSize)
	}
	if topology != "" {
		spec["topology"] = json.RawMessage("{" + topology + "}")
	}
	for i, most := range []int{p.perHost, p.perRack} {
		if most > 0 {
			spread = append(spread, map[string]any{"by": "app", "over": []string{"", "path"}[i], "max_per_domain": most})
		}
	}
	spec["spread"], _ = json.Marshal(spread)
	spelled, _ := json.Marshal(berth.Request{ID: "puzzle", Labels: map[string]string{"app": "x"}, Roles: p.roles, Spec: spec})
	return string(spelled)
}

// A layout has the members of each role on each host.
type layout [][]int

// allows checks every rule but that all members are placed.
func (p puzzle) allows(l layout) bool {
	inRack := map[string]int{}
	for h, c := range p.hosts {
		var members int
		var gpus, cpus int64
		for r, role := range p.roles {
			n := l[r][h]
			if n > 0 && role.Spec != nil && c.Labels["pool"] != "1" || r == len(p.roles)-1 && n%max(p.sliceSize, 1) != 0 {
				return false
			}
			members, gpus, cpus = members+n, gpus+int64(n)*role.Demand["gpu"].Milli(), cpus+int64(n)*role.Demand["cpu"].Milli()
		}
		inRack[rackOf(c.ID)] += members
		if gpus > c.Capacity["gpu"].Milli() || cpus > c.Capacity["cpu"].Milli() || p.perHost > 0 && members > p.perHost || p.perRack > 0 && inRack[rackOf(c.ID)] > p.perRack {
			return false
		}
	}
	return true
}

func (p puzzle) emptyLayout() (l layout) {
	for range p.roles {
		l = append(l, make([]int, len(p.hosts)))
	}
	return l
}

// domains counts the blocks and the racks of a layout.
func (p puzzle) domains(l layout) (blocks, racks int) {
	seen := [2]map[string]bool{{}, {}}
	for h, c := range p.hosts {
		if slices.ContainsFunc(l, func(members []int) bool { return members[h] > 0 }) {
			seen[0][c.Labels["block"]], seen[1][rackOf(c.ID)] = true, true
		}
	}
	return len(seen[0]), len(seen[1])
}

// solve tries every layout. It returns the fewest blocks and the fewest racks that any has, which are 0 if none fits.
func (p puzzle) solve() (blocks, racks int) {
	l := p.emptyLayout()
	var fill func(r, h, left int)
	fill = func(r, h, left int) {
		switch {
		case left == 0 && r == len(p.roles)-1:
			b, k := p.domains(l)
			if blocks == 0 {
				blocks, racks = b, k
			}
			blocks, racks = min(blocks, b), min(racks, k)
		case left == 0:
			fill(r+1, 0, p.roles[r+1].Count)
		case h < len(p.hosts):
			for members := range left + 1 {
				if l[r][h] = members; p.allows(l) {
					fill(r, h+1, left-members)
				}
			}
			l[r][h] = 0
		}
	}
	fill(0, 0, p.roles[0].Count)
	return blocks, racks
}

// check decides the puzzle, and returns the blocks and racks of a placement that keeps every rule.
func (p puzzle) check(t *testing.T, r rig, topology string, fits bool) (blocks, racks int) {
	d := r.decide(p.request(topology), berth.DryRun())
	require.NotEqual(t, berth.StatusError, d.Status, d.Reason)
	require.Equal(t, fits, d.Status == berth.StatusPlaced, "%s\n%v\n%s", p.request(topology), p.hosts, d.Reason)
	l := p.emptyLayout()
	for _, on := range d.Placements {
		l[on.Role[len("role")]-'0'][slices.IndexFunc(p.hosts, func(c berth.Candidate) bool { return c.ID == on.Candidate })] += on.Count
	}
	require.True(t, p.allows(l), "%s\n%v\n%v", p.request(topology), p.hosts, roles(d))
	if fits {
		require.Equal(t, make([]int, len(p.roles)), (&berth.Request{Roles: p.roles}).Lacking(d.Placements))
	}
	return p.domains(l)
}

const puzzleFilters = `filters = [{ plugin = "label-selector" }, { plugin = "spread" }]` + "\n"

func solvePuzzles(t *testing.T, b build, cases int, draw func(*rand.Rand) puzzle) {
	t.Parallel()
	plain := []rig{b.open(t, puzzleFilters), b.open(t, puzzleFilters+`scorers = [{ plugin = "most-allocated" }]`+"\n"+`picker = { plugin = "max-score" }`)}
	var pickers []rig
	for _, algorithm := range []string{"best-fit", "tightest", "least-free-capacity"} {
		pickers = append(pickers, b.open(t, puzzleFilters+topology(`, algorithm = "`+algorithm+`"`)))
	}
	random, solvable := rand.New(rand.NewPCG(15, 3)), 0
	for i := range cases {
		p := draw(random)
		fewestBlocks, fewestRacks := p.solve()
		fits := fewestRacks > 0
		if p.sliceSize <= 1 {
			p.check(t, plain[i%2].with(p.hosts...), "", fits)
		}
		r := pickers[i%3].with(p.hosts...)
		p.check(t, r, `"mode": "unconstrained"`, fits)
		if _, racks := p.check(t, r, inOneRack, fewestRacks == 1); fewestRacks == 1 {
			require.Equal(t, 1, racks)
		}
		blocks, racks := p.check(t, r, anywhere, fits)
		if p.perRack == 0 {
			require.Equal(t, []bool{fewestBlocks == 1, fewestRacks == 1}, []bool{blocks == 1, racks == 1}, "%s\n%v", p.request(anywhere), p.hosts)
		}
		if fits {
			solvable++
		}
	}
	assert.InDelta(t, 0.5, float64(solvable)/float64(cases), 0.35, "the puzzles are too easy or too hard")
}

func TestRolesAgreeWithASearchOfEveryChoice(t *testing.T) {
	led := func(random *rand.Rand) puzzle { return drawPuzzle(random, 1, 1+random.IntN(6)) }
	sliced := func(random *rand.Rand) puzzle {
		p := drawPuzzle(random, 1, 2+2*random.IntN(3))
		p.sliceSize = 2
		return p
	}
	spread := func(random *rand.Rand) puzzle {
		p := drawPuzzle(random, 1, 1+random.IntN(4))
		p.perHost, p.perRack = random.IntN(4), random.IntN(2)*(2+random.IntN(3))
		return p
	}
	several := func(random *rand.Rand) puzzle {
		counts := []int{1 + random.IntN(3), 2 + random.IntN(2), 1 + random.IntN(3)}
		return drawPuzzle(random, counts[:2+random.IntN(2)]...)
	}
	for name, draw := range map[string]func(*rand.Rand) puzzle{"a leader": led, "slices": sliced, "a filter that counts both roles": spread, "several roles": several} {
		t.Run(name, func(t *testing.T) { solvePuzzles(t, native, 2000, draw) })
		t.Run(name+" in wasm", func(t *testing.T) { solvePuzzles(t, wasm, 150, draw) })
	}
}

func TestALeaderCostsNoRackThatCouldBeSpared(t *testing.T) {
	rigs, random := []rig{native.open(t, puzzleFilters+topology("")), native.open(t, puzzleFilters+topology(`, algorithm = "tightest"`))}, rand.New(rand.NewPCG(15, 4))
	for i := range 1500 {
		p := drawPuzzle(random, 1, 3+random.IntN(6))
		for h := range p.hosts {
			id := fmt.Sprintf("b/r%d/h%d", random.IntN(5), h)
			p.hosts[h].ID, p.hosts[h].Labels["block"], p.hosts[h].Labels["rack"] = id, "b", id[2:4]
		}
		_, fewest := p.solve()
		_, racks := p.check(t, rigs[i%2].with(p.hosts...), anywhere, fewest > 0)
		require.Equal(t, fewest, racks, "%s\n%v", p.request(anywhere), p.hosts)
	}
}

// Every rack but one has a host for each worker, and none for the leader. The picker would try those first.
func TestALeaderIsFoundItsOnePlaceInALargeCluster(t *testing.T) {
	var hosts []berth.Candidate
	for i := range 4001 {
		hosts = append(hosts, host(fmt.Sprintf("b/r%d/h%d", min(i/8, 499), i), 8))
	}
	p := puzzle{perHost: 1, roles: []berth.Role{{Name: "leader", Count: 1}, {Name: "worker", Count: 8, Demand: berth.Resources{"gpu": berth.Units(8)}}}}
	d := wasm.open(t, puzzleFilters+topology("")).with(hosts...).decide(p.request(inOneRack))
	require.Len(t, d.Placements, 9, d.Reason)
	for _, on := range d.Placements {
		assert.Equal(t, "b/r499", rackOf(on.Candidate))
	}
}

// All devices are free, so it makes no difference which of a host's devices the leader gets.
func TestALeaderAndWorkersShareDevicesWheneverTheyCan(t *testing.T) {
	const filter = `filters = [{ plugin = "devices" }]` + "\n"
	rigs, random := []rig{native.open(t, filter), native.open(t, filter+topology(""))}, rand.New(rand.NewPCG(15, 7))
	tenths := []int{3, 4, 5, 6, 7, 10, 20}
	for i := range 2000 {
		leader, worker, workers := tenths[random.IntN(len(tenths))], tenths[random.IntN(len(tenths))], 1+random.IntN(8)
		workersOn := func(devices int) int { return max(devices*(10/worker), devices*10/worker*min(worker/10, 1)) }
		var hosts []berth.Candidate
		room, leastLoss := 0, math.MaxInt32
		for h := range 1 + random.IntN(4) {
			c, devices := host(fmt.Sprint("b/r/h", h), 0), random.IntN(4)
			for d := range devices {
				c.Capacity[fmt.Sprint("gpu/", d)] = berth.Units(1)
			}
			hosts, room = append(hosts, c), room+workersOn(devices)
			if left := devices - (leader+9)/10; left >= 0 {
				leastLoss = min(leastLoss, workersOn(devices)-workersOn(left)-max(10-leader, 0)/worker)
			}
		}
		request := fmt.Sprintf(`{"id": "r", "roles": [{"name": "leader", "count": 1, "spec": {"devices": {"gpu": %v}}},
			{"name": "worker", "count": %d, "spec": {"devices": {"gpu": %v}}}]}`, float64(leader)/10, workers, float64(worker)/10)
		d := rigs[i%2].with(hosts...).decide(request, berth.DryRun())
		require.Equal(t, room-leastLoss >= workers, d.Status == berth.StatusPlaced, "%d: %s\n%v\n%s", i, request, hosts, d.Reason)
	}
}
