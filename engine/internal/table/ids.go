package table

import (
	"slices"
	"sort"
)

// sortedIDs is a set that is kept in order, so that reading a page takes time only for that page.
// It is a list of short runs, so that a change moves few ids. Only a run that is alone may be
// empty. That one is kept, so that a candidate whose one reservation comes and goes allocates nothing.
type sortedIDs struct{ runs [][]string }

const longestRun = 256

// find returns the place where an id is, or belongs. There must be a run.
func (s *sortedIDs) find(id string) (run, at int, found bool) {
	run = sort.Search(len(s.runs)-1, func(i int) bool { return s.runs[i+1][0] > id })
	at, found = slices.BinarySearch(s.runs[run], id)
	return run, at, found
}

func (s *sortedIDs) add(id string) {
	if len(s.runs) == 0 {
		s.runs = append(s.runs, []string{id})
		return
	}
	run, at, found := s.find(id)
	if found {
		return
	}
	ids := slices.Insert(s.runs[run], at, id)
	s.runs[run] = ids
	if len(ids) == longestRun {
		s.runs = slices.Replace(s.runs, run, run+1, slices.Clone(ids[:longestRun/2]), slices.Clone(ids[longestRun/2:]))
	}
}

func (s *sortedIDs) remove(id string) {
	if len(s.runs) == 0 {
		return
	}
	run, at, found := s.find(id)
	if !found {
		return
	}
	switch ids := slices.Delete(s.runs[run], at, at+1); {
	case len(ids) == 0 && len(s.runs) > 1:
		s.runs = slices.Delete(s.runs, run, run+1)
	case len(ids) < cap(ids)/8: // a few old ids must not each keep the memory of a whole run
		s.runs[run] = slices.Clone(ids)
	default:
		s.runs[run] = ids
	}
}

// page returns the ids that come after one. A limit of 0 is none.
func (s *sortedIDs) page(after string, limit int) (ids []string) {
	if len(s.runs) == 0 {
		return nil
	}
	first, at, found := s.find(after)
	if found {
		at++
	}
	for _, run := range s.runs[first:] {
		ids, at = append(ids, run[at:]...), 0
		if limit > 0 && len(ids) >= limit {
			return ids[:limit]
		}
	}
	return ids
}
