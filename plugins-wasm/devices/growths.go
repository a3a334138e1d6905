package devices

import (
	"github.com/berth-scheduler/berth/plugins-wasm/internal/hash"
	"github.com/berth-scheduler/berth/sdk"
)

// growths remembers how a task makes the waste grow, by the state of the node. Many nodes are in the
// same state, few change between two decisions, and tasks repeat, so most growths are known already.
//
// Both tables have one place for an outcome, where it replaces whatever was there.
type growths struct {
	// byCandidate has a task's outcomes side by side in the order of the candidates, which makes them quick to read.
	byCandidate *[1 << 17]outcome
	// byState shares outcomes among candidates.
	byState *[1 << 14]outcome

	terms    []term
	keys     []uint64
	outcomes []outcome
}

// An outcome is what a task would do to one candidate.
type outcome struct {
	// key is a hash of the mix, the task and the candidate's state. If two hashes were equal, only a score would be wrong.
	key uint64
	// growth is that of the waste, in devices.
	growth float32
	// free is the room on the candidate's devices before the task.
	free uint32
}

// unfitGrowth is more than any real growth. A candidate without room is scored only if the plugin is not also a filter.
const unfitGrowth = 4 * maxDevices

// A trial is one task, tried on the candidates of a batch.
type trial struct {
	mix    *mix
	stock  *stock
	need   feed
	amount int64
}

// of returns the outcome for each candidate. They are good until the next call.
func (g *growths) of(t *trial, idCodes []uint32) []outcome {
	if g.byCandidate == nil {
		g.byCandidate, g.byState = new([1 << 17]outcome), new([1 << 14]outcome)
	}
	taskKey := hash.Mix(t.mix.fingerprint + uint64(t.amount))
	for _, amount := range t.need {
		taskKey = hash.Mix(taskKey + uint64(amount))
	}
	g.keys, g.outcomes = sdk.Zeroed(g.keys, len(idCodes)), sdk.Zeroed(g.outcomes, len(idCodes))
	g.terms = g.terms[:0]
	for _, columns := range [][]column{t.stock.feeds, t.stock.devices} {
		for _, c := range columns {
			factor := hash.Mix(uint64(len(g.terms)+1)) | 1
			g.terms = append(g.terms, term{c.free, factor})
			taskKey -= uint64(c.demanded) * factor
		}
	}
	for len(g.terms)%termsPerPass != 0 {
		g.terms = append(g.terms, term{free: g.terms[0].free})
	}
	for at := 0; at < len(g.terms); at += termsPerPass {
		addTerms(g.keys, g.terms[at:])
	}
	g.recall(t, taskKey, idCodes)
	return g.outcomes
}

// A term is one column's part in the hash of each candidate's state.
type term struct {
	free   []int64
	factor uint64
}

// termsPerPass is above 1 because in a guest each turn of a loop costs more than a few products do.
const termsPerPass = 5

func addTerms(keys []uint64, t []term) {
	n := len(keys)
	a, b, c, d, e := t[0].free[:n], t[1].free[:n], t[2].free[:n], t[3].free[:n], t[4].free[:n]
	fa, fb, fc, fd, fe := t[0].factor, t[1].factor, t[2].factor, t[3].factor, t[4].factor
	for i := range keys {
		keys[i] += uint64(a[i])*fa + uint64(b[i])*fb + uint64(c[i])*fc + uint64(d[i])*fd + uint64(e[i])*fe
	}
}

func (g *growths) recall(t *trial, taskKey uint64, idCodes []uint32) {
	table, keys, outcomes := g.byCandidate, g.keys[:len(idCodes)], g.outcomes[:len(idCodes)]
	for i, code := range idCodes {
		known := &table[(taskKey+uint64(code))%uint64(len(table))]
		if key := keys[i] + taskKey; known.key != key {
			*known = g.work(t, key, i)
		}
		outcomes[i] = *known
	}
}

func (g *growths) work(t *trial, key uint64, i int) outcome {
	known := &g.byState[hash.Mix(key)%uint64(len(g.byState))]
	if known.key != key {
		n := t.stock.node(i)
		*known = outcome{key, unfitGrowth, uint32(n.free())}
		if c := t.mix.choose(n, t.need, t.amount); c.fits {
			known.growth = float32((c.growth + tieBreak(n, c, t.amount)) / whole)
		}
	}
	return *known
}

// tieBreak decides where the mix sees no difference, as it may while it has seen few tasks. It prefers the
// fuller device and then the fuller node, which keeps room for larger tasks than have come so far.
func tieBreak(n node, c choice, amount int64) float64 {
	const perFreeOnDevice, perFreeOnNode = 1e-3, 1e-5
	if amount == 0 {
		return float64(perFreeOnNode * float64(n.free()))
	}
	return float64(perFreeOnDevice*float64(c.deviceFree)) + float64(perFreeOnNode*float64(n.free()))
}
