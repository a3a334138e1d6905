package simulate

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

const topReasons = 10

// A tally counts the outcomes of a replay's requests.
type tally struct {
	unschedulable, errors, repeats, waited int

	waits   []time.Duration // of each that was placed
	reasons map[string]*Reason
	// unread has each key of spec that an explanation has covered, and whether no plugin read it.
	unread    map[string]bool
	explained int
	gangs     int
	spans     map[string]int // the gangs' domains in all, by level
}

func newTally() tally {
	return tally{reasons: map[string]*Reason{}, unread: map[string]bool{}, spans: map[string]int{}}
}

func (t *tally) place(f *fleet, v *arrival, placements []berth.Placement, wait time.Duration, queued bool) {
	t.waits = append(t.waits, wait)
	if queued {
		t.waited++
	}
	if v.Count > 1 {
		t.gangs++
		for level, count := range f.domains(placements) {
			t.spans[level] += count
		}
	}
}

// wantsExplanation reports whether to ask for an explanation, to learn if any plugin reads a new key of spec.
// Explanations are slow, so only a few are asked for.
func (t *tally) wantsExplanation(r *berth.Request) bool {
	const most = 32
	for key := range r.Spec {
		if _, known := t.unread[key]; !known && t.explained < most {
			t.explained++
			return true
		}
	}
	return false
}

func (t *tally) noteSpec(r *berth.Request, d berth.Decision) {
	if d.Explain != nil && d.Status == berth.StatusPlaced {
		for key := range r.Spec {
			t.unread[key] = slices.Contains(d.Explain.UnreadSpec, key)
		}
	}
}

// refuse counts a request that was not placed. The refusal is nil if it ended in an error.
func (t *tally) refuse(request, reason string, refusal *engine.Refusal) {
	kind := withoutDetails(reason)
	if refusal == nil {
		t.errors++
		kind = "error: " + kind
	} else {
		t.unschedulable++
		if refusal.EachRejected() {
			kind = kindOf(refusal.Causes)
		}
	}
	if t.reasons[kind] == nil {
		t.reasons[kind] = &Reason{Reason: kind, Request: request, Example: reason}
	}
	t.reasons[kind].Count++
}

// kindOf names the commonest causes without their counts, in an order that the counts don't change.
func kindOf(causes []engine.Cause) string {
	const named = 8
	var reasons []string
	for _, c := range causes[:min(len(causes), named)] {
		reasons = append(reasons, c.Reason)
	}
	if len(causes) > named {
		reasons = append(reasons, "for other reasons")
	}
	slices.Sort(reasons)
	return strings.Join(slices.Compact(reasons), ", ")
}

var number = regexp.MustCompile(`(^| )\d+\b`)

// withoutDetails makes free text, such as a picker's or an error's, equal to others that differ only in their numbers.
func withoutDetails(text string) string {
	general, _, _ := strings.Cut(text, "; ")
	return number.ReplaceAllString(general, "${1}N")
}

func (t *tally) profile(name string) Profile {
	p := Profile{
		Profile: name, Placed: len(t.waits), Unschedulable: t.unschedulable, Errors: t.errors, Repeats: t.repeats,
		Reasons: []Reason{}, Waiting: t.waiting(), Gangs: Gangs{Placed: t.gangs, Domains: map[string]float64{}},
	}
	reasons := slices.SortedFunc(maps.Values(t.reasons), func(a, b *Reason) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Reason, b.Reason)) })
	for _, r := range reasons[:min(len(reasons), topReasons)] {
		p.Reasons = append(p.Reasons, *r)
	}
	p.UnreadSpec = slices.DeleteFunc(slices.Sorted(maps.Keys(t.unread)), func(key string) bool { return !t.unread[key] })
	for level, sum := range t.spans {
		p.Gangs.Domains[level] = rounded(float64(sum) / float64(t.gangs))
	}
	p.Gangs.Candidates = p.Gangs.Domains[ownLevel]
	delete(p.Gangs.Domains, ownLevel)
	return p
}

func (t *tally) waiting() Waiting {
	if t.waited == 0 {
		return Waiting{}
	}
	slices.Sort(t.waits)
	count, sum := float64(len(t.waits)), 0.0
	for _, wait := range t.waits {
		sum += wait.Seconds()
	}
	quantile := func(q float64) float64 { return rounded(t.waits[int(math.Ceil(q*count))-1].Seconds()) }
	return Waiting{Waited: t.waited, Mean: rounded(sum / count), P50: quantile(0.5), P95: quantile(0.95), Max: quantile(1)}
}
