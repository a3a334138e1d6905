package plugins_test

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
)

const anywhere = `"mode": "preferred", "level": "rack"`

// A span is how many domains a gang uses, and how much room they had.
type span struct{ domains, room int }

func (s span) less(other span) bool {
	return s.domains < other.domains || s.domains == other.domains && s.room < other.room
}

// bestSpan tries every set of domains.
func bestSpan(rooms []int, need int) (best span) {
	for set := range uint(1) << len(rooms) {
		s := span{domains: bits.OnesCount(set)}
		for i, room := range rooms {
			s.room += room * int(set>>i&1)
		}
		if s.room >= need && (best == span{} || s.less(best)) {
			best = s
		}
	}
	return best
}

func rackOf(id string) string { return id[:strings.LastIndex(id, "/")] }

// spanOf measures the racks or the hosts of a decision.
func spanOf(d berth.Decision, rooms map[string]int, domainOf func(id string) string) (s span) {
	seen := map[string]bool{}
	for _, p := range d.Placements {
		if domain := domainOf(p.Candidate); !seen[domain] {
			seen[domain], s = true, span{s.domains + 1, s.room + rooms[domain]}
		}
	}
	return s
}

func TestTightestKeepsTheLargeRackWhole(t *testing.T) {
	inBothBuilds(t, topology(`, algorithm = "tightest"`), func(t *testing.T, r rig) {
		r = r.with(host("b/r1/h", 19), host("b/r2/h", 10), host("b/r3/h", 10), host("b/r4/h", 3))
		assert.Equal(t, map[string]int{"b/r2/h": 10, "b/r3/h": 10}, members(r.decide(gang(20, anywhere))))
		assert.Equal(t, map[string]int{"b/r1/h": 19}, members(r.decide(gang(19, inOneRack), berth.DryRun())))
	})
}

func TestTightestAgreesWithASearchOfEveryChoice(t *testing.T) {
	r := native.open(t, topology(`, algorithm = "tightest"`))
	random := rand.New(rand.NewPCG(15, 1))
	for range 3000 {
		var hosts []berth.Candidate
		var racks []int
		rooms, total, largest := map[string]int{}, 0, 1+random.IntN(30)
		for rack := range 1 + random.IntN(9) {
			racks = append(racks, 0)
			for h := range 1 + random.IntN(2) {
				id, room := fmt.Sprintf("b/r%d/h%d", rack, h), 1+random.IntN(largest)
				hosts, rooms[id], total = append(hosts, host(id, room)), room, total+room
				racks[rack] += room
				rooms[rackOf(id)] += room
			}
		}
		need := 1 + random.IntN(total)
		d := r.with(hosts...).decide(gang(need, anywhere), berth.DryRun())
		require.Equal(t, bestSpan(racks, need), spanOf(d, rooms, rackOf), "racks of %v, for %d", racks, need)

		var inChosenRacks []int
		for _, h := range hosts {
			for id := range members(d) {
				if rackOf(id) == rackOf(h.ID) {
					inChosenRacks = append(inChosenRacks, rooms[h.ID])
					break
				}
			}
		}
		if len(inChosenRacks) <= 12 {
			require.Equal(t, bestSpan(inChosenRacks, need), spanOf(d, rooms, func(id string) string { return id }), "hosts of %v, for %d", inChosenRacks, need)
		}
	}
}

func TestTightestIsNoWorseThanBestFitBeyondItsExactSize(t *testing.T) {
	tightest, bestFit := wasm.open(t, topology(`, algorithm = "tightest"`)), wasm.open(t, topology(""))
	random := rand.New(rand.NewPCG(15, 2))
	for _, largest := range []int{300, 3000, 30_000} {
		var hosts []berth.Candidate
		rooms := map[string]int{}
		for rack := range 500 {
			id, room := fmt.Sprintf("b/r%d/h", rack), 1+random.IntN(largest)
			hosts, rooms[rackOf(id)] = append(hosts, host(id, room)), room
		}
		request := gang(largest*3+largest/7, anywhere)
		got, greedy := tightest.with(hosts...).decide(request, berth.DryRun()), bestFit.with(hosts...).decide(request, berth.DryRun())
		require.Equal(t, berth.StatusPlaced, got.Status, got.Reason)
		assert.False(t, spanOf(greedy, rooms, rackOf).less(spanOf(got, rooms, rackOf)))
	}
}
