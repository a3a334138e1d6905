// Package tournament finds the highest of many numbers, and any one of its ties, in logarithmic time.
package tournament

import (
	"math"

	"github.com/berth-scheduler/berth/engine/internal/buffer"
	"github.com/berth-scheduler/berth/internal/kernel"
)

// fanOut is the number of nodes under a node.
const fanOut = 16

// Out is a value below all others.
var Out = math.Inf(-1)

// A node has the highest value below it, and how many values equal that one.
type node struct {
	best float64
	ties int
}

// A Tree is over values, none of which is NaN. It may be built again, and keeps its memory.
type Tree struct {
	values []float64
	width  int      // the number of values under a node of the first level
	levels [][]node // the last has a single node
}

// Build takes over some values, of which there must be at least one.
// A large width makes building quick, and a small one makes changes quick.
func (t *Tree) Build(values []float64, width int) {
	t.values, t.width, t.levels = values, width, t.levels[:0]
	for nodes := (len(values) + width - 1) / width; ; nodes = (nodes + fanOut - 1) / fanOut {
		level := len(t.levels)
		t.levels = buffer.Extended(t.levels)
		t.levels[level] = buffer.Resized(t.levels[level], nodes)
		for i := range nodes {
			t.levels[level][i] = t.play(level, i)
		}
		if nodes == 1 {
			return
		}
	}
}

// Values returns the values, which must be changed only through [Tree.Set].
func (t *Tree) Values() []float64 { return t.values }

func (t *Tree) valuesUnder(i int) []float64 {
	return t.values[i*t.width : min((i+1)*t.width, len(t.values))]
}

func (t *Tree) nodesUnder(level, i int) []node {
	return t.levels[level-1][i*fanOut : min((i+1)*fanOut, len(t.levels[level-1]))]
}

// play works a node out from what is under it.
func (t *Tree) play(level, i int) node {
	if level == 0 {
		best := kernel.BoundsOf(t.valuesUnder(i)).High
		return node{best, kernel.Count(t.valuesUnder(i), best)}
	}
	winner := node{best: Out}
	for _, n := range t.nodesUnder(level, i) {
		winner = winner.with(n)
	}
	return winner
}

func (n node) with(other node) node {
	if other.best == n.best {
		n.ties += other.ties
	} else if other.best > n.best {
		return other
	}
	return n
}

// Set changes one value.
func (t *Tree) Set(index int, value float64) {
	before, after := node{t.values[index], 1}, node{value, 1}
	t.values[index] = value
	for level, i := 0, index/t.width; level < len(t.levels) && before != after; level, i = level+1, i/fanOut {
		parent := t.levels[level][i]
		changed := parent.with(after)
		if before.best == changed.best {
			changed.ties -= before.ties
		}
		if changed.ties == 0 {
			changed = t.play(level, i)
		}
		t.levels[level][i], before, after = changed, parent, changed
	}
}

// Best returns the highest value, and how many values equal it.
func (t *Tree) Best() (value float64, ties int) {
	root := t.levels[len(t.levels)-1][0]
	return root.best, root.ties
}

// Tie returns the index of a highest value. It passes over so many of them, from the lowest index up.
func (t *Tree) Tie(skip int) int {
	best, _ := t.Best()
	i := 0
	for level := len(t.levels) - 1; level > 0; level-- {
		children := t.nodesUnder(level, i)
		i *= fanOut
		for _, child := range children {
			if child.best == best {
				if skip < child.ties {
					break
				}
				skip -= child.ties
			}
			i++
		}
	}
	for k, value := range t.valuesUnder(i) {
		if value == best {
			if skip == 0 {
				return i*t.width + k
			}
			skip--
		}
	}
	panic("there are fewer ties than were to be skipped")
}
