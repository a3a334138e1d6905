package topology

import "github.com/berth-scheduler/berth/sdk"

// stepsPerLevel bounds the searches of one level together. A search for n slices takes fewer
// than 3n² steps, so it is enough for any gang of up to 1,024 members.
const stepsPerLevel = 3 << 20

// A swapper finds the tightest of the smallest sets of domains that hold a gang.
//
// The k largest domains that hold the gang are one such set, and they have some slack. Every
// other set of k comes from this one by swapping domains for smaller ones. So the search looks
// for the swaps that remove the most slack, and no more than there is.
type swapper struct {
	steps  int64 // that are left for this level
	groups []sizeGroup
	// table has a row for each number of domains that were dropped and not yet replaced, and a
	// column for each amount of slack that is removed.
	table []reach
}

// A sizeGroup is a run of domains of one size that are all among the k largest, or all not.
type sizeGroup struct {
	from, to int
	large    bool
	// removes is the distance of this size from that of the kth largest. Dropping a large
	// domain, or adding a small one, removes so much slack.
	removes int
	swapped int
}

// A reach says how a cell of the table was first reached: by swapping so many domains of a
// group. Groups count from 1, so that the zero value is a cell that was not reached.
type reach struct{ group, swapped int32 }

// tighten returns the domains to use. They must be sorted, the largest first, and hold the
// need together. It returns nil if the search would take more steps than are left.
func (s *swapper) tighten(l level, sorted []share, need int64) []share {
	k, slack := 0, -need
	for ; slack < 0; k++ {
		slack += l[sorted[k].domain].slots
	}
	if k == 1 {
		return append(sorted[:0], sorted[l.tightest(sorted, need)])
	}
	s.group(l, sorted, k, slack)
	rows, columns := min(k, len(sorted)-k)+1, slack+1
	if steps := int64(len(s.groups)) * int64(rows) * columns; steps <= s.steps {
		s.steps -= steps
	} else {
		return nil
	}
	s.search(rows, int(columns))

	chosen := sorted[:0]
	for _, g := range s.groups {
		take := g.swapped
		if g.large {
			take = g.to - g.from - g.swapped
		}
		chosen = append(chosen, sorted[g.from:g.from+take]...)
	}
	return chosen
}

// group leaves out the small domains that would remove more slack than there is.
func (s *swapper) group(l level, sorted []share, k int, slack int64) {
	s.groups = s.groups[:0]
	pivot := l[sorted[k-1].domain].slots
	for i := range sorted {
		size := l[sorted[i].domain].slots
		if pivot-size > slack {
			return
		}
		if i == 0 || i == k || size != l[sorted[i-1].domain].slots {
			s.groups = append(s.groups, sizeGroup{from: i, large: i < k, removes: int(max(size-pivot, pivot-size))})
		}
		s.groups[len(s.groups)-1].to = i + 1
	}
}

// search sets how many domains of each group are swapped.
func (s *swapper) search(rows, columns int) {
	s.table = sdk.Zeroed(s.table, rows*columns)
	s.table[0].group = -1
	for i, g := range s.groups {
		if g.large {
			for row := 1; row < rows; row++ {
				s.extend(i, s.table[(row-1)*columns:][:columns], s.table[row*columns:][:columns])
			}
			continue
		}
		for row := rows - 2; row >= 0; row-- {
			s.extend(i, s.table[(row+1)*columns:][:columns], s.table[row*columns:][:columns])
		}
	}
	cell := columns - 1 // in the row in which every dropped domain is replaced
	for s.table[cell].group == 0 {
		cell--
	}
	for cell != 0 {
		g := &s.groups[s.table[cell].group-1]
		g.swapped = int(s.table[cell].swapped)
		if cell -= g.swapped * g.removes; g.large {
			cell -= g.swapped * columns
		} else {
			cell += g.swapped * columns
		}
	}
}

// extend marks the cells of one row that swapping one more domain of a group reaches from another.
func (s *swapper) extend(group int, from, to []reach) {
	g, id := s.groups[group], int32(group+1)
	for column := g.removes; column < len(to); column++ {
		before := from[column-g.removes]
		if before.group == 0 || to[column].group != 0 {
			continue
		}
		if before.group != id {
			before.swapped = 0
		}
		if int(before.swapped) < g.to-g.from {
			to[column] = reach{id, before.swapped + 1}
		}
	}
}
