package engine

import (
	"slices"
	"sort"
)

// A Page is a part of a list that is sorted by id. The zero page is the whole list.
type Page struct {
	After string // the last id of the page before
	Limit int    // 0 for no limit
}

// sortedIDs is a set that is kept in order, so that a page costs what it holds.
// It is a list of short runs, none of them empty, so that a change moves few ids.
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
	case len(ids) == 0:
		s.runs = slices.Delete(s.runs, run, run+1)
	case len(ids) < cap(ids)/8: // a few old ids must not each keep the memory of a whole run
		s.runs[run] = slices.Clone(ids)
	default:
		s.runs[run] = ids
	}
}

func (s *sortedIDs) page(p Page) (ids []string) {
	if len(s.runs) == 0 {
		return nil
	}
	first, at, found := s.find(p.After)
	if found {
		at++
	}
	for _, run := range s.runs[first:] {
		ids, at = append(ids, run[at:]...), 0
		if p.Limit > 0 && len(ids) >= p.Limit {
			return ids[:p.Limit]
		}
	}
	return ids
}
