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
	// unread has the keys of spec that an explanation has told of.
	unread    map[string]bool
	explained int
	gangs     int
	spans     map[string]int // the gangs' domains in all, by level
}

func newTally() tally {
	return tally{reasons: map[string]*Reason{}, unread: map[string]bool{}, spans: map[string]int{}}
}

func (t *tally) place(l *ledger, v *visit, placements []berth.Placement, wait time.Duration, queued bool) {
	if t.waits = append(t.waits, wait); queued {
		t.waited++
	}
	if v.Count > 1 {
		t.gangs++
		for level, count := range l.domains(placements) {
			t.spans[level] += count
		}
	}
}

// wantsExplanation reports whether one would show if a new key of spec is read. They are too dear to ask for often.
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

func (t *tally) refuse(request string, status engine.Status, reason string) {
	kind := kindOf(reason)
	if status == berth.StatusError {
		t.errors++
		kind = "error: " + kind
	} else {
		t.unschedulable++
	}
	if t.reasons[kind] == nil {
		t.reasons[kind] = &Reason{Reason: kind, Request: request, Example: reason}
	}
	t.reasons[kind].Count++
}

var (
	noneFits = regexp.MustCompile(`0 of \d+ candidates fit: (.*)`)
	counted  = regexp.MustCompile(`(^|, )\d+ `)
	number   = regexp.MustCompile(`(^| )\d+\b`)
)

// kindOf drops what varies between refusals of one kind: the counts, and the order that they give.
func kindOf(reason string) string {
	if found := noneFits.FindStringSubmatch(reason); found != nil {
		causes := counted.Split(found[1], -1)[1:]
		slices.Sort(causes)
		return strings.Join(causes, ", ")
	}
	general, _, _ := strings.Cut(reason, "; ")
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
