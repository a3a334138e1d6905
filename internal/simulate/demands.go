package simulate

import "math/bits"

// A demand is what one member needs, sorted by resource.
type demand []need

type need struct {
	resource int
	milli    int64
}

// A demandTree finds the first of many demands that fits, without trying each. An inner node
// has, for each resource, the least that the demands below it need. If that doesn't fit, none of them does.
// A nil demand is an empty place.
type demandTree struct {
	nodes  []demand
	leaves int
}

func newDemandTree(places int) *demandTree {
	leaves := 1 << bits.Len(uint(max(places, 1)-1))
	return &demandTree{make([]demand, 2*leaves), leaves}
}

func treeOf(demands []demand) *demandTree {
	t := newDemandTree(len(demands))
	copy(t.nodes[t.leaves:], demands)
	for i := t.leaves - 1; i > 0; i-- {
		t.nodes[i] = least(t.nodes[2*i], t.nodes[2*i+1])
	}
	return t
}

func (t *demandTree) set(place int, d demand) {
	i := t.leaves + place
	t.nodes[i] = d
	for i > 1 {
		i /= 2
		t.nodes[i] = least(t.nodes[2*i], t.nodes[2*i+1])
	}
}

func least(a, b demand) demand {
	if a == nil {
		return b
	}
	if b == nil {
		return a
	}
	common := make(demand, 0, min(len(a), len(b)))
	for _, n := range a {
		for len(b) > 0 && b[0].resource < n.resource {
			b = b[1:]
		}
		if len(b) > 0 && b[0].resource == n.resource {
			common = append(common, need{n.resource, min(n.milli, b[0].milli)})
		}
	}
	return common
}

// first returns the first place, from some place on, whose demand fits, or -1.
func (t *demandTree) first(from int, fits func(demand) bool) int {
	return t.search(1, 0, t.leaves, from, fits)
}

func (t *demandTree) search(node, start, end, from int, fits func(demand) bool) int {
	if end <= from || t.nodes[node] == nil || !fits(t.nodes[node]) {
		return -1
	}
	if node >= t.leaves {
		return start
	}
	middle := (start + end) / 2
	if place := t.search(2*node, start, middle, from, fits); place >= 0 {
		return place
	}
	return t.search(2*node+1, middle, end, from, fits)
}
