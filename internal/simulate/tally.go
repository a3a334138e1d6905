package simulate

import (
	"cmp"
	"iter"
	"maps"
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
	unschedulable, errors, repeats int

	reasons map[string]*Reason
	// unread has each key of spec that an explanation has covered, and whether no plugin read it.
	unread    map[string]bool
	explained int
	gangs     int
	spans     map[string]int // the gangs' domains in all, by level

	preemption    Preemption
	preemptionsIn map[string]int // by queue
}

func newTally() tally {
	return tally{reasons: map[string]*Reason{}, unread: map[string]bool{}, spans: map[string]int{}, preemptionsIn: map[string]int{}}
}

func (t *tally) place(f *fleet, v *arrival, placements []berth.Placement) {
	if v.Members() > 1 {
		t.gangs++
		for level, count := range f.domains(placements) {
			t.spans[level] += count
		}
	}
}

func (t *tally) preempt(v *arrival, ran time.Duration) {
	t.preemptionsIn[queueOf(v)]++
	t.preemption.Count++
	t.preemption.LostSeconds += ran.Seconds()
	if t.preemption.Lost == nil {
		t.preemption.Lost = map[string]float64{}
	}
	for resource, amount := range totalDemand(&v.Request) {
		t.preemption.Lost[resource] += amount * ran.Seconds()
	}
}

// wantsExplanation reports whether to ask for an explanation, to learn if any plugin reads a new key of spec.
// Explanations are slow, so only a few are asked for.
func (t *tally) wantsExplanation(r *berth.Request) bool {
	const most = 32
	for key := range specKeysOf(r) {
		if _, known := t.unread[key]; !known && t.explained < most {
			t.explained++
			return true
		}
	}
	return false
}

func specKeysOf(r *berth.Request) iter.Seq[string] {
	keys := maps.Keys(r.Spec)
	if len(r.Roles) == 0 {
		return keys
	}
	all := slices.Collect(keys)
	for _, role := range r.Roles {
		all = slices.AppendSeq(all, maps.Keys(role.Spec))
	}
	return slices.Values(all)
}

func (t *tally) noteSpec(r *berth.Request, d berth.Decision) {
	if d.Explain != nil && d.Status == berth.StatusPlaced {
		for key := range specKeysOf(r) {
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
	t.countReason(kind, request, reason)
}

func (t *tally) countReason(kind, request, reason string) {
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

var number = regexp.MustCompile(`(^| )\d+(\.\d+)?\b`)

// withoutDetails makes free text, such as a picker's or an error's, equal to others that differ only in their numbers.
func withoutDetails(text string) string {
	general, _, _ := strings.Cut(text, "; ")
	return number.ReplaceAllString(general, "${1}N")
}

func (t *tally) profile(name string) Profile {
	p := Profile{
		Profile: name, Unschedulable: t.unschedulable, Errors: t.errors, Repeats: t.repeats,
		Reasons: []Reason{}, Preemption: t.preemption, Gangs: Gangs{Placed: t.gangs, Domains: map[string]float64{}},
	}
	p.Preemption.LostSeconds = rounded(p.Preemption.LostSeconds)
	for resource, lost := range p.Preemption.Lost {
		p.Preemption.Lost[resource] = rounded(lost)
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
