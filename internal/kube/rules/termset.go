package rules

import (
	corev1 "k8s.io/api/core/v1"
)

// A use is a term, for as long as any holder has it.
type use struct {
	term
	mark         string
	in           *termSet
	reachesOutOf string
	holders      int
}

// A termSet finds the terms that select a pod without trying them all. Thousands of gangs may each have a term of their own.
type termSet struct {
	byMark map[string]*use
	// byLabel has each term under a label that it requires, or else under the zero label.
	byLabel map[label]map[*use]bool
	// listedUnder is the reverse of that.
	listedUnder map[*use]label
}

type label struct{ key, value string }

// add lists a term under the one of its labels that has the fewest terms so far.
func (s *termSet) add(u *use) {
	if s.byMark == nil {
		s.byMark, s.byLabel, s.listedUnder = map[string]*use{}, map[label]map[*use]bool{}, map[*use]label{}
	}
	var under label
	requirements, _ := u.selector.Requirements()
	for _, r := range requirements {
		value, exact := u.selector.RequiresExactMatch(r.Key())
		if l := (label{r.Key(), value}); exact && (under == label{} || len(s.byLabel[l]) < len(s.byLabel[under])) {
			under = l
		}
	}
	if s.byLabel[under] == nil {
		s.byLabel[under] = map[*use]bool{}
	}
	s.byMark[u.mark], s.byLabel[under][u], s.listedUnder[u] = u, true, under
}

func (s *termSet) remove(u *use) {
	under := s.listedUnder[u]
	delete(s.byMark, u.mark)
	delete(s.listedUnder, u)
	delete(s.byLabel[under], u)
	if len(s.byLabel[under]) == 0 {
		delete(s.byLabel, under)
	}
}

func (s *termSet) selecting(pod *corev1.Pod) (found []*use) {
	try := func(under label) {
		for u := range s.byLabel[under] {
			if u.selects(pod) {
				found = append(found, u)
			}
		}
	}
	try(label{})
	for key, value := range pod.Labels {
		try(label{key, value})
	}
	return found
}
