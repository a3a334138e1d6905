package gang

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWhoIsOverdue(t *testing.T) {
	const timeout = time.Minute
	running := pod("a", 2, bound("a1", 0))
	gated, unbound := pods{running, pod("b", 2, seated("a2", 1))}, pods{running, pod("b", 2, pinned("a2", 1))}
	replacing, faulty := pods{running, pod("b", 2)}, pods{running, pod("b", 3)}
	settled, incomplete := pods{running, pod("b", 2, bound("a2", 1))}, pods{pod("b", 2)}
	for name, c := range map[string]struct {
		passes []pods // the group at each pass; they are just over half a timeout apart
		late   bool   // whether b is overdue at the last
	}{
		"a pinned pod that stays unbound":      {[]pods{unbound, unbound, unbound}, true},
		"a seated pod that stays gated":        {[]pods{gated, gated, gated}, true},
		"a replacement that finds no room":     {[]pods{replacing, replacing, replacing}, true},
		"not before the timeout":               {[]pods{unbound, unbound}, false},
		"not at first sight, however old":      {[]pods{{running, pod("b", 2, pinned("a2", 1), aged(time.Hour))}}, false},
		"getting a seat restarts the timeout":  {[]pods{replacing, gated, gated}, false},
		"being pinned restarts the timeout":    {[]pods{gated, unbound, unbound}, false},
		"a withdrawn plan's time is forgotten": {[]pods{gated, replacing, gated}, false},
		"never a bound pod":                    {[]pods{settled, settled, settled}, false},
		"never a pod of a group without seats": {[]pods{incomplete, incomplete, incomplete}, false},
		"never a replacement that is refused":  {[]pods{faulty, faulty, faulty}, false},
	} {
		t.Run(name, func(t *testing.T) {
			var known map[stage]time.Time
			for i, group := range c.passes {
				r := rosterOf(t, group...)
				starts, late := overdue(r, find(r).replacements, known, now.Add(time.Duration(i)*(timeout/2+time.Second)), timeout)
				known = starts
				if c.late && i == len(c.passes)-1 {
					assert.Same(t, group[1].Pod, late)
				} else {
					assert.Nil(t, late)
				}
			}
		})
	}
}

func TestWhomAnEvictionTakes(t *testing.T) {
	for name, c := range map[string]struct {
		group          pods
		bound, unbound []string
	}{
		"every seated pod":             {pods{pod("a", 3, seated("a1", 0)), pod("b", 3, bound("a2", 1)), pod("c", 3, pinned("b1", 2))}, []string{"b"}, []string{"a", "c"}},
		"not a pod without a seat":     {pods{pod("a", 2, bound("a1", 0)), pod("x", 2)}, []string{"a"}, nil},
		"not one that is already over": {pods{pod("a", 2, bound("a1", 0), succeeded), pod("b", 2, bound("a2", 1), deleted)}, nil, nil},
	} {
		bound, unbound := victims(rosterOf(t, c.group...))
		assert.Equal(t, c.bound, namesOf(bound), name)
		assert.Equal(t, c.unbound, namesOf(unbound), name)
	}
}
