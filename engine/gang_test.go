package engine_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/engine"
	leastallocated "github.com/berth-scheduler/berth/plugins-wasm/least-allocated"
	"github.com/berth-scheduler/berth/sdk"
)

// fillInOrder puts as many members on each candidate as it has room for.
var fillInOrder = pickFunc(func(b *sdk.Batch, p *sdk.Picks) error {
	left := b.Request().Count()
	for i, room := range b.Room() {
		if members := min(left, int(room)); members > 0 {
			p.Place(i, members)
			left -= members
		}
	}
	return nil
})

// firstFreeDevice takes the first of dev/0, dev/1… that is free.
var firstFreeDevice = allocateFunc(func(b *sdk.Batch) ([]sdk.Allocation, error) {
	for _, device := range b.Resources("dev/") {
		if b.ExactTaken(device)[0] < b.ExactCapacity(device)[0] {
			return []sdk.Allocation{{Claim: "dev", Choice: device, Demand: []sdk.Demand{{Resource: device, Amount: sdk.Units(1)}}}}, nil
		}
	}
	return nil, sdk.Refuse("no free device")
})

func withDevices(id string, sizes ...int64) engine.Candidate {
	c := engine.Candidate{ID: id, Capacity: engine.Resources{}}
	for i, size := range sizes {
		c.Capacity[fmt.Sprint("dev/", i)] = sdk.Units(size)
	}
	return c
}

func onDevice(candidate string, count int, device string) engine.Placement {
	return engine.Placement{Candidate: candidate, Count: count, Allocations: map[string]engine.Allocation{
		"dev": {Choice: device, Demand: engine.Resources{device: sdk.Units(1)}},
	}}
}

func TestEachRoundOfAGangSeesTheEarlierMembers(t *testing.T) {
	r := setUp(t, scorers(engine.Scorer{Plugin: started(t, "least", leastallocated.Plugin(), "")}), node("a", 8), node("b", 4))
	d := r.place(job("r", 6, 1))
	assert.Equal(t, []engine.Placement{{Candidate: "a", Count: 4, Score: 0.875}, {Candidate: "b", Count: 2, Score: 0.75}}, d.Placements)
}

func TestAGangThatDoesNotFitSaysHowFarItGot(t *testing.T) {
	r := setUp(t, engine.Profile{}, node("a", 2), node("b", 1))
	assert.Equal(t, "only 3 of 100000 members fit: insufficient gpu", r.decide(job("r", 100_000, 1)).Reason)
	assert.Equal(t, "only 1 of 2 members fit; then 0 of 2 candidates fit: 2 insufficient gpu", r.decide(job("r", 2, 2)).Reason)
	assert.Zero(t, r.state("a").Members)
}

func TestAGangThatTrapsHalfwayHoldsNothing(t *testing.T) {
	r := setUp(t, filters(plugin(t, "f", filterFunc(func(b *sdk.Batch, _ *sdk.Verdicts) error {
		if b.Request().ID() == "doomed" && b.Request().Count() == 2 {
			panic("on the third member")
		}
		return nil
	}))), node("a", 2), node("b", 2))
	assert.Equal(t, engine.StatusError, r.decide(job("doomed", 4, 1)).Status)
	assert.Equal(t, map[string]int{"a": 2, "b": 2}, counts(r.place(job("next", 4, 1)).Placements))
}

func TestAllocationsAreReservedAndGivenBack(t *testing.T) {
	profile := filters(plugin(t, "devices", passAll, firstFreeDevice))
	profile.Picker.Plugin = plugin(t, "p", fillInOrder)
	r := setUp(t, profile, withDevices("none"), withDevices("a", 2, 1), withDevices("b", 5))

	d := r.place(engine.Request{ID: "r", Count: 4}, engine.Explain())
	assert.Equal(t, []engine.Placement{onDevice("a", 2, "dev/0"), onDevice("a", 1, "dev/1"), onDevice("b", 1, "dev/0")}, d.Placements)
	assert.Contains(t, d.Explain.Candidates, engine.Verdict{ID: "none", RejectedBy: "devices", Reason: "no free device"})

	require.NoError(t, r.ReleasePart("r", onDevice("a", 1, "dev/1")))
	assert.Equal(t, engine.Resources{"dev/0": sdk.Units(2)}, r.state("a").Reserved)
	assert.Equal(t, "only 5 of 6 members fit; then 0 of 3 candidates fit: 3 no free device", r.decide(engine.Request{ID: "more", Count: 6}).Reason)
}

func TestAnAllocationThatDoesNotFitIsRefused(t *testing.T) {
	greedy := func(claim string, gpu int64) *engine.Plugin {
		return plugin(t, claim, passAll, allocateFunc(func(*sdk.Batch) ([]sdk.Allocation, error) {
			return []sdk.Allocation{{Claim: claim, Demand: []sdk.Demand{{Resource: "gpu", Amount: sdk.Units(gpu)}}}}, nil
		}))
	}
	r := setUp(t, filters(greedy("x", 1), greedy("y", 1)), node("small", 2), node("large", 3))
	assert.Equal(t, "large", r.place(job("r", 1, 1)).Placements[0].Candidate)
	assert.Equal(t, gpus(3), r.state("large").Reserved)

	r = setUp(t, filters(greedy("x", 1<<53), greedy("y", 1<<53)), node("huge", 1<<53))
	assert.Equal(t, "0 of 1 candidates fit: 1 insufficient gpu", r.decide(engine.Request{ID: "r"}).Reason)
}

func TestAnAllocatorIsNeverSkipped(t *testing.T) {
	x := plugin(t, "x", scoring(nil), allocateFunc(func(*sdk.Batch) ([]sdk.Allocation, error) {
		return []sdk.Allocation{{Claim: "c", Demand: []sdk.Demand{{Resource: "gpu", Amount: sdk.Milli(-1)}}}}, nil
	}))
	d := setUp(t, scorers(engine.Scorer{Plugin: x, OnError: "skip"}), bare("a")...).decide(engine.Request{ID: "r"})
	assert.Equal(t, `allocator x: gave the claim "c", whose demand["gpu"] is out of range; want an amount from 0 to 8Pi`, d.Reason)
}

func TestRefusalsEverywhereTakeFewRounds(t *testing.T) {
	rounds := 0
	counting := filterFunc(func(*sdk.Batch, *sdk.Verdicts) error { rounds++; return nil })
	r := setUp(t, filters(plugin(t, "devices", counting, firstFreeDevice)))
	for i := range 1000 {
		require.NoError(t, r.Put(withDevices(fmt.Sprint(i))))
	}
	assert.Equal(t, "0 of 1000 candidates fit: 1000 no free device", r.decide(engine.Request{ID: "r"}).Reason)
	assert.Less(t, rounds, 10)
}

// twoPerZone counts the members of all requests.
var twoPerZone = filterFunc(func(b *sdk.Batch, v *sdk.Verdicts) error {
	for i, members := range b.Members(sdk.MemberQuery{Over: "zone"}) {
		v.LimitRoom(i, 2-int(members))
	}
	return nil
})

func TestOnePickCannotOverfillADomain(t *testing.T) {
	profile := filters(plugin(t, "f", twoPerZone))
	profile.Picker.Plugin = plugin(t, "p", fillInOrder)
	r := setUp(t, profile, zoned("a1", "a", 1), zoned("a2", "a", 9), zoned("a3", "a", 9), zoned("b1", "b", 9))
	assert.Equal(t, map[string]int{"a1": 1, "a2": 1, "b1": 2}, counts(r.place(job("r", 4, 1)).Placements))
}

func TestMembersAreCountedByDomainAndByLabel(t *testing.T) {
	web := sdk.MemberQuery{Label: "app", Value: "web"}
	seen := map[sdk.MemberQuery][]uint32{{}: nil, web: nil, {Over: "zone"}: nil, {Over: "zone", Label: "app", Value: "web"}: nil}
	r := setUp(t, filters(plugin(t, "f", filterFunc(func(b *sdk.Batch, _ *sdk.Verdicts) error {
		for q := range seen {
			seen[q] = slices.Clone(b.Members(q))
		}
		return nil
	}))), zoned("full", "a", 2), zoned("a", "a", 9), zoned("b", "b", 9), node("nowhere", 9))
	put := func(id, app, on string, count int) {
		request := job(id, count, 1)
		request.Labels, request.Only = map[string]string{"app": app}, []string{on}
		r.place(request)
	}
	put("1", "web", "full", 2)
	put("2", "db", "a", 1)
	put("3", "web", "nowhere", 1)
	put("4", "web", "b", 3)
	assert.Equal(t, []uint32{2}, seen[web], "the last round sees the gang's own members")
	require.NoError(t, r.ReleasePart("4", engine.Placement{Candidate: "b", Count: 2}))

	r.place(job("probe", 1, 1))
	assert.Equal(t, map[sdk.MemberQuery][]uint32{
		{}: {1, 1, 1}, web: {0, 1, 1}, {Over: "zone"}: {3, 1, 0}, {Over: "zone", Label: "app", Value: "web"}: {2, 1, 0},
	}, seen)
}

func TestAPickOfSeveralMembersPlacesNoneThatAFilterWouldReject(t *testing.T) {
	rounds := 0
	alone := func(q sdk.MemberQuery) filterFunc {
		return func(b *sdk.Batch, v *sdk.Verdicts) error {
			for i, members := range b.Members(q) {
				if members > 0 {
					v.Reject(i, "taken")
				}
			}
			return nil
		}
	}
	noSkew := filterFunc(func(b *sdk.Batch, v *sdk.Verdicts) error {
		members := b.Members(sdk.MemberQuery{Over: "zone"})
		for i, here := range members {
			v.LimitRoom(i, int(slices.Min(members))+1-int(here))
		}
		return nil
	})
	var candidates []engine.Candidate
	for i := range 300 {
		candidates = append(candidates, zoned(fmt.Sprint(i), fmt.Sprint(i/100), 9))
	}
	apart := map[string]int{"0": 1, "100": 1, "200": 1}
	for name, c := range map[string]struct {
		filter filterFunc
		want   map[string]int
	}{
		"one to a candidate": {alone(sdk.MemberQuery{}), map[string]int{"0": 1, "1": 1, "2": 1}},
		"one to a zone":      {alone(sdk.MemberQuery{Over: "zone"}), apart},
		"no skew":            {noSkew, apart},
	} {
		profile := filters(plugin(t, "f", c.filter))
		profile.Picker.Plugin = plugin(t, "p", pickFunc(func(b *sdk.Batch, p *sdk.Picks) error { rounds++; return fillInOrder(b, p) }))
		assert.Equal(t, c.want, counts(setUp(t, profile, candidates...).place(job("r", 3, 1)).Placements), name)
	}
	assert.Less(t, rounds, 12, "a full domain costs one round")
}
