package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/engine/internal/pool"
)

// A Refusal says why a request is unschedulable. A decision's Reason is made from it.
type Refusal struct {
	// Seq is the number of the last event that the decision is sure to have seen. A later event
	// may lift the refusal, even one that came before the decision was returned.
	Seq uint64 `json:"seq"`
	// Members is the request's count, over all its roles. Fitted is how many of them had found room before the refusal.
	Members int `json:"members"`
	Fitted  int `json:"fitted"`
	// Candidates is how many candidates there were.
	Candidates int `json:"candidates"`
	// Causes has one of three forms:
	//
	//   - It is empty if there are no candidates.
	//   - If every candidate was rejected, it has each reason, the commonest first.
	//   - If the request was refused as a whole, it has one cause, whose Candidates is 0.
	//     That is a picker's refusal, a queue's limit, or a gang that all the free room together is too small for.
	Causes []Cause `json:"causes,omitempty"`
	// ReadMetrics is set if a filter, an allocator or the picker read a metric.
	ReadMetrics bool `json:"read_metrics,omitempty"`
	// ReadDetails is set if a filter or an allocator may have read more of the request than its spec.
	// If it is not, they would reject the same candidates for any request with that spec.
	ReadDetails bool `json:"read_details,omitempty"`
	// ComparedAll is set if a filter compared each candidate with all others, as for a skew. A member
	// that comes anywhere, or a candidate that goes, may then lift the refusal whatever its causes are.
	ComparedAll bool `json:"compared_all,omitempty"`
	// LongSearch is set if the search for an arrangement of the roles took far longer than an ordinary decision.
	LongSearch bool `json:"long_search,omitempty"`
	// Role names the role that the causes are about, if they are about one.
	Role string `json:"role,omitempty"`
}

// A Cause is one reason for a [Refusal].
type Cause struct {
	// By is the name of a plugin, or else a constant such as [RejectedByCapacity].
	By     string `json:"by"`
	Reason string `json:"reason"`
	// Resource names the resource of which there was too little, if that is the reason.
	Resource string `json:"resource,omitempty"`
	// Queue names the queue whose limit is the reason.
	Queue string `json:"queue,omitempty"`
	// Candidates counts the candidates that were rejected for this reason.
	Candidates int `json:"candidates"`
	// LiftedBy has the kinds of change after which one of those candidates might pass.
	// It is empty if the request itself rules them out.
	LiftedBy Lift `json:"lifted_by"`
}

// A Lift is a set of kinds of change. For a plugin's verdict, the engine works
// it out from the plugin's class and from what the plugin read.
type Lift uint8

// The kinds of change. The first three are changes to the rejected candidate itself.
const (
	// LiftLoad is members coming or leaving, or a new Capacity or Used.
	LiftLoad Lift = 1 << iota
	// LiftDescription is new labels or sets, or the end of a cordon.
	LiftDescription
	// LiftMetrics is a metric that is set, deleted, or grows too old.
	LiftMetrics
	// LiftElsewhere is anything else: a change to another candidate, to a plugin's memory, or of the time.
	LiftElsewhere

	liftAnything = LiftLoad | LiftDescription | LiftMetrics | LiftElsewhere
)

// Has reports whether the set has any of some kinds.
func (l Lift) Has(kinds Lift) bool { return l&kinds != 0 }

// String names the kinds, as in "load|metrics". The empty set is "nothing".
func (l Lift) String() string {
	var names []string
	for bit, name := range [...]string{"load", "description", "metrics", "elsewhere"} {
		if l.Has(1 << bit) {
			names = append(names, name)
		}
	}
	return cmp.Or(strings.Join(names, "|"), "nothing")
}

// LiftedBy returns the kinds of change after which the request might fit. After any other change
// it would be refused again. A new candidate or new profiles may always help, so they are no kinds.
func (r *Refusal) LiftedBy() (lift Lift) {
	if r.ComparedAll || r.Fitted > 0 { // with its first members elsewhere, a gang might have fitted
		return liftAnything
	}
	for _, c := range r.Causes {
		lift |= c.LiftedBy
	}
	return lift
}

// EachRejected reports whether every candidate was rejected for a reason of its own.
func (r *Refusal) EachRejected() bool { return len(r.Causes) > 0 && r.Causes[0].Candidates > 0 }

// String returns the text that a decision gives as its Reason.
func (r *Refusal) String() string {
	var why, role string
	if r.Role != "" {
		role = fmt.Sprintf("for the role %s, ", pool.OneLine(r.Role))
	}
	switch {
	case len(r.Causes) == 0:
		why = "there are no candidates"
	case r.EachRejected():
		why = fmt.Sprintf("0 of %d candidates fit: %s", r.Candidates, r.countedReasons())
	case r.Causes[0].By == RejectedByCapacity && r.Causes[0].Resource != "":
		return fmt.Sprintf("only %d of %d members fit: %s", r.Fitted, r.Members, role+r.Causes[0].Reason)
	default:
		why = r.Causes[0].Reason
	}
	if r.Fitted > 0 {
		return fmt.Sprintf("only %d of %d members fit; then %s", r.Fitted, r.Members, role+why)
	}
	return role + why
}

// countedReasons lists the commonest reasons. Equal reasons count as one, whoever gave them.
func (r *Refusal) countedReasons() string {
	const shown = 8
	merged := mergeCauses(r.Causes, func(c Cause) [2]string { return [2]string{c.Reason} })
	var texts []string
	rest := r.Candidates
	for _, c := range merged[:min(len(merged), shown)] {
		texts = append(texts, fmt.Sprintf("%d %s", c.Candidates, c.Reason))
		rest -= c.Candidates
	}
	if rest > 0 {
		texts = append(texts, fmt.Sprintf("%d for other reasons", rest))
	}
	return strings.Join(texts, ", ")
}

// mergeCauses adds up the causes that have the same key, and sorts them with the commonest first.
func mergeCauses(causes []Cause, key func(Cause) [2]string) (merged []Cause) {
	index := map[[2]string]int{}
	for _, c := range causes {
		if i, ok := index[key(c)]; ok {
			merged[i].Candidates += c.Candidates
			merged[i].LiftedBy |= c.LiftedBy
		} else {
			index[key(c)], merged = len(merged), append(merged, c)
		}
	}
	slices.SortFunc(merged, func(a, b Cause) int {
		return cmp.Or(b.Candidates-a.Candidates, cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.By, b.By))
	})
	return merged
}

// A refusedError carries a refusal out of the cycle. No caller sees it as an error.
type refusedError struct{ *Refusal }

func (e refusedError) Error() string { return e.String() }
