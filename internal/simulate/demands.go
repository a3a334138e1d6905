package simulate

import "math/bits"

// A demand is what one member needs, sorted by resource.
type demand []need

type need struct {
	resource int
	milli    int64
}

// A demandTree tells whether any of many demands fits, without trying each. Node i has the children 2i and 2i+1. An inner
// node has, for each resource, the least that the demands below it need. If that doesn't fit, none of them does.
// A nil demand is an empty place.
type demandTree []demand

func treeOf(demands []demand) demandTree {
	leaves := 1 << bits.Len(uint(max(len(demands), 1)-1))
	t := make(demandTree, 2*leaves)
	copy(t[leaves:], demands)
	for i := leaves - 1; i > 0; i-- {
		t[i] = least(t[2*i], t[2*i+1])
	}
	return t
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

// anyFits looks at the demands below a node. The root is node 1.
func (t demandTree) anyFits(node int, fits func(demand) bool) bool {
	return t[node] != nil && fits(t[node]) && (2*node >= len(t) || t.anyFits(2*node, fits) || t.anyFits(2*node+1, fits))
}
