package topology

import (
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/sdk"
)

// A domain is the candidates that agree on the labels of its level and all wider ones.
type domain struct {
	room  int64 // in members
	slots int64 // in slices; unused below the slice level
	score int64 // the mean total in fixed point, so that equal totals have equal means
	// Its children are those from first up to end at the next level. At the
	// narrowest, first is its candidate's index in the batch.
	first, end int32
}

// A tree holds the domains of each level in the order of their paths, so an
// index breaks a tie as a path would. If candidates share a whole path, it has a
// level more than is configured, with each candidate by itself in order of id.
type tree struct {
	batch  *sdk.Batch
	labels []string
	levels [][]domain

	orders         [][]uint32 // by level and candidate: the rank of its label
	sorted, spare  []int32
	starts, splits []int32
	sums           []int64
}

func (t *tree) narrowest() int { return len(t.levels) - 1 }

func (t *tree) build(b *sdk.Batch, c *config, g *gang) error {
	t.batch, t.labels, t.orders = b, c.Levels, t.orders[:0]
	for _, label := range c.Levels {
		t.orders = append(t.orders, b.Label(label).Order())
	}
	if t.sortByPath(); len(t.sorted) == 0 {
		return sdk.Refuse("no candidate that fits has all of the labels %s", strings.Join(c.Levels, ", "))
	}
	if shared := t.findSplits(); shared {
		t.orders = append(t.orders, b.IDs().Order())
		t.sortByPath()
		t.findSplits()
	}
	t.levels = slices.Grow(t.levels[:0], len(t.orders))[:len(t.orders)]
	if !g.sliced {
		g.sliceLevel = t.narrowest()
	}
	t.link(b.Room())
	t.addUp(g)
	if c.UseScores {
		t.average(b.Totals())
	}
	return nil
}

// sortByPath lists the candidates that have every label. It is a radix sort, a
// level at a time from the narrowest, as comparing is dear in a guest.
func (t *tree) sortByPath() {
	t.sorted = sdk.Zeroed(t.sorted, t.batch.Len())
	for i := range t.sorted {
		t.sorted[i] = int32(i)
	}
	for _, order := range slices.Backward(t.orders) {
		starts := sdk.Zeroed(t.starts, int(slices.Max(order))+1)
		for _, i := range t.sorted {
			starts[order[i]]++
		}
		unlabeled, next := starts[sdk.Missing], int32(0)
		for rank, count := range starts {
			starts[rank], next = next, next+count
		}
		out := sdk.Zeroed(t.spare, len(t.sorted))
		for _, i := range t.sorted {
			at := &starts[order[i]]
			out[*at] = i
			*at++
		}
		t.starts, t.spare, t.sorted = starts, t.sorted, out[:copy(out, out[unlabeled:])]
	}
}

// findSplits notes for each sorted candidate the widest level at which it differs
// from the one before, and reports whether some two differ at none.
func (t *tree) findSplits() (shared bool) {
	t.splits = sdk.Zeroed(t.splits, len(t.sorted))
	for j := 1; j < len(t.sorted); j++ {
		before, this, level := t.sorted[j-1], t.sorted[j], 0
		for level < len(t.orders) && t.orders[level][before] == t.orders[level][this] {
			level++
		}
		t.splits[j], shared = int32(level), shared || level == len(t.orders)
	}
	return shared
}

func (t *tree) link(room []uint32) {
	narrowest := t.narrowest()
	for level := range narrowest {
		t.levels[level] = t.levels[level][:0]
	}
	leaves := sdk.Zeroed(t.levels[narrowest], len(t.sorted))
	for j, i := range t.sorted {
		leaves[j].room, leaves[j].first = int64(room[i]), i
		for level := int(t.splits[j]); level < narrowest; level++ {
			firstChild := j
			if level+1 < narrowest {
				firstChild = len(t.levels[level+1])
			}
			t.levels[level] = append(t.levels[level], domain{first: int32(firstChild)})
		}
	}
	t.levels[narrowest] = leaves
	for level, domains := range t.levels[:narrowest] {
		end := int32(len(t.levels[level+1]))
		for i := range slices.Backward(domains) {
			domains[i].end, end = end, domains[i].first
		}
	}
}

func (t *tree) addUp(g *gang) {
	for level, domains := range slices.Backward(t.levels) {
		if level < t.narrowest() {
			for i := range domains {
				var room, slots int64
				for _, child := range t.levels[level+1][domains[i].first:domains[i].end] {
					room, slots = room+child.room, slots+child.slots
				}
				domains[i].room, domains[i].slots = room, slots
			}
		}
		if level == g.sliceLevel {
			countSlots(domains, int64(g.sliceSize))
		}
	}
}

func countSlots(domains []domain, sliceSize int64) {
	for i := range domains {
		if domains[i].slots = domains[i].room; sliceSize > 1 {
			domains[i].slots /= sliceSize
		}
	}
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

// path spells a domain as "b2/r7".
func (t *tree) path(level int, i int32) string {
	leaf, _ := t.leavesOf(level, i)
	var values []string
	for _, key := range t.labels[:level+1] {
		label := t.batch.Label(key)
		values = append(values, label.Text(label.Codes()[t.sorted[leaf]]))
	}
	return strings.Join(values, "/")
}
