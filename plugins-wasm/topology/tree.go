package topology

import (
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/sdk"
)

// A domain is the candidates that agree on the labels of its level and all wider ones.
type domain struct {
	room  int64 // in members
	slots int64 // in slices; below the slice level, in members
	score int64 // the mean total in fixed point, so that equal totals have equal means
	rank  int64 // compares as its path does, within its level
	// Its children are those from first up to end at the next level. At the
	// narrowest, first is its candidate's index in the batch.
	first, end int32
}

// A tree holds the domains of each level. If candidates share a whole path, it has
// a level more than is configured, with each candidate by itself, labelled by its id.
type tree struct {
	batch  *sdk.Batch
	labels []string
	levels [][]domain

	orders [][]uint32 // by level and candidate: the rank of its label
	runs   runs
	// parentOf has, by the rank of a narrowest label, the last parent that it was seen under.
	parentOf []int32
	sums     []int64
}

func (t *tree) narrowest() int { return len(t.levels) - 1 }

// read begins a call. It finds the runs, from which a tree can then be built.
func (t *tree) read(b *sdk.Batch, c *config) {
	t.batch, t.labels, t.orders = b, c.Levels, t.orders[:0]
	for _, label := range c.Levels {
		t.orders = append(t.orders, b.Label(label).Order())
	}
	t.runs.find(t.orders[:len(t.orders)-1], b.Len())
}

// buildOver makes a tree of only some runs. It fails if candidates in those share a whole path.
func (t *tree) buildOver(some []run, g *gang) (built bool) {
	if shared := t.link(some); shared {
		return false
	}
	g.sliceLevel = t.narrowest()
	t.addUp(g)
	return true
}

// build makes the tree of all candidates.
func (t *tree) build(c *config, g *gang) error {
	b := t.batch
	if shared := t.link(t.runs.sorted); shared {
		t.runs.find(t.orders, b.Len())
		t.orders = append(t.orders, b.IDs().Order())
		t.link(t.runs.sorted)
	}
	if len(t.levels[t.narrowest()]) == 0 {
		return sdk.Refuse("no candidate that fits has all of the labels %s", strings.Join(c.Levels, ", "))
	}
	if !g.sliced {
		g.sliceLevel = t.narrowest()
	}
	t.addUp(g)
	if c.UseScores {
		t.average(b.Totals())
	}
	return nil
}

// link makes the domains, and reports whether some candidates share a whole path.
func (t *tree) link(sorted []run) (shared bool) {
	t.levels = slices.Grow(t.levels[:0], len(t.orders))[:len(t.orders)]
	narrowest := t.narrowest()
	for level := range t.levels {
		t.levels[level] = t.levels[level][:0]
	}
	t.levels[narrowest], t.parentOf = slices.Grow(t.levels[narrowest], t.batch.Len()), t.parentOf[:0]
	room, parent, split := t.batch.Room(), int32(1), 0
	for _, r := range sorted {
		if split = min(split, int(r.split)); split < narrowest {
			parent++
		}
		before := len(t.levels[narrowest])
		if shared = t.addLeaves(r, room, parent); shared {
			return true
		}
		if len(t.levels[narrowest]) == before { // none has the narrowest label
			continue
		}
		for ; split < narrowest; split++ {
			firstChild := before
			if split+1 < narrowest {
				firstChild = len(t.levels[split+1])
			}
			t.levels[split] = append(t.levels[split], domain{first: int32(firstChild), rank: int64(len(t.levels[split]))})
		}
	}
	for level, domains := range t.levels[:narrowest] {
		end := int32(len(t.levels[level+1]))
		for i := len(domains) - 1; i >= 0; i-- {
			domains[i].end, end = end, domains[i].first
		}
	}
	return false
}

// addLeaves leaves the candidates in the order of the batch: their ranks break any tie.
func (t *tree) addLeaves(r run, room []uint32, parent int32) (shared bool) {
	ranks, room := t.orders[t.narrowest()][r.from:r.to], room[r.from:r.to]
	leaves := t.levels[t.narrowest()]
	next, parentOf := len(leaves), t.parentOf
	leaves = leaves[:next+len(ranks)]
	for i, rank := range ranks {
		if int(rank) >= len(parentOf) {
			parentOf = append(parentOf, make([]int32, 2*int(rank)+1-len(parentOf))...)
		}
		if rank == sdk.Missing {
			continue
		}
		if parentOf[rank] == parent {
			return true
		}
		leaf := &leaves[next]
		leaf.room, leaf.slots, leaf.score = int64(room[i]), int64(room[i]), 0
		leaf.rank, leaf.first, parentOf[rank] = int64(parent)<<32|int64(rank), r.from+int32(i), parent
		next++
	}
	t.levels[t.narrowest()], t.parentOf = leaves[:next], parentOf
	return false
}

func (t *tree) addUp(g *gang) {
	for level := t.narrowest(); level >= 0; level-- {
		domains := t.levels[level]
		if level < t.narrowest() {
			for i := range domains {
				domains[i].room, domains[i].slots = sum(t.levels[level+1][domains[i].first:domains[i].end])
			}
		}
		if level == g.sliceLevel && g.sliceSize > 1 { // until then a slot is a member
			for i := range domains {
				domains[i].slots /= int64(g.sliceSize)
			}
		}
	}
}

func sum(children []domain) (room, slots int64) {
	for i := range children {
		room, slots = room+children[i].room, slots+children[i].slots
	}
	return room, slots
}

func (t *tree) average(totals []float64) {
	const one = 1 << 40
	leaves := t.levels[t.narrowest()]
	sums := sdk.Zeroed(t.sums, len(leaves)+1) // of the leaves before each
	for j := range leaves {
		leaves[j].score = int64(totals[leaves[j].first] * one)
		sums[j+1] = sums[j] + leaves[j].score
	}
	for level, domains := range t.levels[:t.narrowest()] {
		for i := range domains {
			from, to := t.leavesOf(level, int32(i))
			domains[i].score = (sums[to] - sums[from]) / int64(to-from)
		}
	}
	t.sums = sums
}

func (t *tree) leavesOf(level int, i int32) (from, to int32) {
	from, to = i, i+1
	for _, domains := range t.levels[level:t.narrowest()] {
		from, to = domains[from].first, domains[to-1].end
	}
	return from, to
}

func (t *tree) leavesIn(level int, i int32) []domain {
	from, to := t.leavesOf(level, i)
	return t.levels[t.narrowest()][from:to]
}

// everyDomain lists the domains of a level, in the memory of an earlier list.
func (t *tree) everyDomain(list []share, level int) []share {
	list = sdk.Zeroed(list, len(t.levels[level]))
	for i := range list {
		list[i].domain = int32(i)
	}
	return list
}

func (t *tree) appendChildren(list []share, level int, parent share) []share {
	d := &t.levels[level][parent.domain]
	for child := d.first; child < d.end; child++ {
		list = append(list, share{domain: child})
	}
	return list
}

// path spells a domain as "b2/r7".
func (t *tree) path(level int, i int32) string {
	leaf, _ := t.leavesOf(level, i)
	var values []string
	for _, key := range t.labels[:level+1] {
		label := t.batch.Label(key)
		values = append(values, label.Text(label.Codes()[t.levels[t.narrowest()][leaf].first]))
	}
	return strings.Join(values, "/")
}
