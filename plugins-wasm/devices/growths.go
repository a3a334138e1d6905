package devices

import (
	"math"

	"github.com/berth-scheduler/berth/plugins-wasm/internal/hash"
	"github.com/berth-scheduler/berth/sdk"
)

// growths remembers how a task makes the waste grow, by the state of the node. Many nodes are in the
// same state, few change between two decisions, and tasks repeat, so most growths are known already.
type growths struct {
	// remembered has one place for each key, and a new outcome takes the place of an old one.
	remembered []outcome
	// ofDevice has a random number for each amount that a device can have free.
	// Their sum stands for a node's devices in any order.
	ofDevice [whole + 1]uint64

	keys     []uint64
	outcomes []outcome
}

// An outcome is what a task would do to one candidate.
type outcome struct {
	key uint64
	// growth is that of the waste, in devices. It is infinite if the task does not fit.
	growth float64
	// free is the room on the candidate's devices before the task.
	free int64
}

const rememberedOutcomes = 1 << 16

// of returns the outcome for each of so many candidates. They are good until the next call.
func (g *growths) of(m *mix, s *stock, need feed, amount int64, candidates int) []outcome {
	if g.remembered == nil {
		g.remembered = make([]outcome, rememberedOutcomes)
		for free := range g.ofDevice {
			g.ofDevice[free] = hash.Mix(uint64(free)) // 0 for a device that is full, as for one that is missing
		}
	}
	taskKey := hash.Mix(m.fingerprint + uint64(amount))
	for _, amount := range need {
		taskKey = hash.Mix(taskKey + uint64(amount))
	}
	g.outcomes = g.outcomes[:0]
	for i, nodeKey := range g.keysOf(s, candidates) {
		key := hash.Mix(nodeKey ^ taskKey)
		known := &g.remembered[key%rememberedOutcomes]
		if known.key != key {
			n := s.node(i)
			*known = outcome{key, math.Inf(1), n.free()}
			if c := m.choose(n, need, amount); c.fits {
				known.growth = c.growth / whole
			}
		}
		g.outcomes = append(g.outcomes, *known)
	}
	return g.outcomes
}

// keysOf returns a hash of each candidate's state. Two states that share one would only share a score.
func (g *growths) keysOf(s *stock, candidates int) []uint64 {
	keys := sdk.Zeroed(g.keys, candidates)
	g.keys = keys
	for r, c := range s.feeds {
		capacity, taken, factor := c.capacity[:len(keys)], c.taken[:len(keys)], hash.Mix(uint64(whole+1+r))|1
		for i := range keys {
			keys[i] += uint64(capacity[i]-taken[i]) * factor
		}
	}
	for _, c := range s.devices {
		capacity, taken := c.capacity[:len(keys)], c.taken[:len(keys)]
		for i := range keys {
			if free := capacity[i] - taken[i] - c.demanded; free > 0 {
				keys[i] += g.ofDevice[min(free, whole)]
			}
		}
	}
	return keys
}
