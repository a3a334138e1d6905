package client

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue"
)

// This file applies the rules of "Who goes next" in docs/queues.md to what the API shows.
// The queue itself applies them in compareQueues, in package queue.

// A Rule is what decides between the requests of two queues.
type Rule string

// The rules, in the order in which they apply.
const (
	RuleQuota    Rule = "quota"    // one request stays within a quota, and the other would borrow
	RuleShare    Rule = "share"    // one queue has the lower share
	RulePriority Rule = "priority" // one request has the higher priority
	RuleAge      Rule = "age"      // one request is older; order plugins come before this rule, but the API doesn't show their totals
)

// A Rival is another queue in which requests wait. Its next request is compared with the one that was asked about.
type Rival struct {
	Queue     string             `json:"queue"`
	Next      Item[queue.Status] `json:"next"`
	GoesFirst bool               `json:"goes_first"`
	Rule      Rule               `json:"rule"`
	// Theirs and Ours are the two queues whose shares count: those where the two branches of the tree part.
	Theirs queue.Summary `json:"-"`
	Ours   queue.Summary `json:"-"`
}

// compare returns false if a reload has changed the queues between the calls.
func compare(queues []queue.Summary, own queue.Status, next Item[queue.Status]) (_ Rival, ok bool) {
	other := next.Value
	ours, theirs := Lineage(queues, QueueOf(own.Request)), Lineage(queues, QueueOf(other.Request))
	for len(ours) > 0 && len(theirs) > 0 && ours[0].Name == theirs[0].Name {
		ours, theirs = ours[1:], theirs[1:]
	}
	if len(ours) == 0 || len(theirs) == 0 {
		return Rival{}, false
	}
	rival := Rival{Queue: QueueOf(other.Request), Next: next, Theirs: theirs[0], Ours: ours[0]}
	for _, step := range []struct {
		rule  Rule
		order int
	}{
		{RuleQuota, trueFirst(staysWithinQuota(theirs, other.Request), staysWithinQuota(ours, own.Request))},
		{RuleShare, cmp.Compare(rival.Theirs.Share, rival.Ours.Share)},
		{RulePriority, cmp.Compare(own.Priority, other.Priority)},
		{RuleAge, other.Arrived.Compare(own.Arrived)},
	} {
		rival.Rule, rival.GoesFirst = step.rule, step.order < 0
		if step.order != 0 {
			break
		}
	}
	return rival, true
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// staysWithinQuota reports whether the quota of one of some queues covers a request.
// Only the resources that a quota lists count, and the request must need one of those.
func staysWithinQuota(queues []queue.Summary, r engine.Request) bool {
	needs := Needs(r)
	return slices.ContainsFunc(queues, func(q queue.Summary) (within bool) {
		for resource, need := range needs {
			if quota, listed := q.Quota[resource]; listed {
				if need > Left(quota, q.Used[resource]) {
					return false
				}
				within = true
			}
		}
		return within
	})
}
