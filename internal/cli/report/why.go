package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/cli/client"
	"github.com/berth-scheduler/berth/queue"
)

// Why says what a request waits for and who is ahead of it, or else how it runs.
func Why(w io.Writer, why client.Why) error {
	out := bufio.NewWriter(w) // Flush returns the first error of any write
	s := why.Request.Value
	if s.State != queue.StateWaiting {
		writeRunning(out, s)
		return out.Flush()
	}
	writeWaiting(out, s)
	writeNeeds(out, why)
	writeRejections(out, why)
	if client.CannotFit(s) {
		fmt.Fprintln(out, "\nIt will not start until the candidates or the configuration change, and it holds up nobody.")
		fmt.Fprintln(out, "Uncordon or add candidates, raise a limit, or cancel it and ask for something else.")
	} else {
		writeAhead(out, why)
		writeRivals(out, why)
	}
	for _, part := range slices.Sorted(maps.Keys(why.Unavailable)) {
		fmt.Fprintf(out, "\nThe part %q is not shown: %s\n", part, Safe(why.Unavailable[part]))
	}
	return out.Flush()
}

func writeRunning(out *bufio.Writer, s queue.Status) {
	id, name := Safe(s.ID), Safe(client.QueueOf(s.Request))
	switch s.State {
	case queue.StatePreempted:
		fmt.Fprintf(out, "%s is preempted: it must yield its room to %s.\n", id, Safe(s.By))
		fmt.Fprintf(out, "It loses the room when its owner gives that back, and at the latest %s.\n", fromNow(s.Deadline))
	case queue.StateDegraded:
		fmt.Fprintf(out, "%s is degraded: it has lost %d of its %s.\n", id, s.Missing, Plural(s.Members(), "member"))
		if s.Reason != "" {
			fmt.Fprintf(out, "Why it has no replacements: %s\n", Safe(s.Reason))
		}
		if !s.Deadline.IsZero() {
			fmt.Fprintf(out, "Unless it is whole by then, it loses its room %s, and waits again.\n", fromNow(s.Deadline))
		}
	default:
		fmt.Fprintf(out, "%s is %s, and waits for nothing.\n", id, Safe(string(s.State)))
	}
	fmt.Fprintf(out, "It was placed %s, in the queue %s, on %s.\n", fromNow(s.Started), name, Safe(formatPlacements(s.Placements)))
}

func writeWaiting(out *bufio.Writer, s queue.Status) {
	fmt.Fprintf(out, "%s is waiting at position %d of the queue %s. It arrived %s.\n", Safe(s.ID), s.Position, Safe(client.QueueOf(s.Request)), fromNow(s.Arrived))
	fmt.Fprintf(out, "Why: %s\n", Safe(s.Reason))
	if s.Preemptions > 0 {
		fmt.Fprintf(out, "It has been preempted %s.\n", Plural(s.Preemptions, "time"))
	}
	if time.Until(s.ExpectedStart) > 0 {
		fmt.Fprintf(out, "Room is promised to it, and it is expected to start %s.\n", fromNow(s.ExpectedStart))
	} else if !s.ExpectedStart.IsZero() {
		fmt.Fprintln(out, "Room is promised to it. The work that has the room is past its time, and may end at any moment.")
	}
}

// writeNeeds sets what the request needs against what the fleet has free, and what the limits over it leave.
func writeNeeds(out *bufio.Writer, why client.Why) {
	s := why.Request.Value
	needs := client.Needs(s.Request)
	if len(needs) == 0 || why.Resources == nil || why.Queues == nil {
		return
	}
	fleet := map[string]engine.ResourceUse{}
	for _, r := range why.Resources.Values() {
		fleet[r.Name] = r
	}
	lineage := client.Lineage(why.Queues.Values(), client.QueueOf(s.Request))
	fmt.Fprintf(out, "\nWhat it needs for %s, and what the whole fleet has:\n", Plural(s.Members(), "member"))
	rows := [][]string{{"RESOURCE", "NEEDS", "FREE", "CAPACITY", "IN THE WAY"}}
	for _, resource := range slices.Sorted(maps.Keys(needs)) {
		need, use := needs[resource], fleet[resource]
		obstacle := cmp.Or(limitInTheWay(lineage, resource, need), shortage(why, use, need), none)
		rows = append(rows, []string{resource, formatAmount(need), formatAmount(use.Free), formatAmount(use.Capacity), obstacle})
	}
	_ = writeRows(out, "  ", rows)
}

func limitInTheWay(lineage []queue.Summary, resource string, need float64) string {
	for _, q := range lineage {
		if limit, listed := q.Limit[resource]; listed && need > client.Left(limit, q.Used[resource]) {
			return fmt.Sprintf("the limit of the queue %s, which uses %s of %s", q.Name, formatAmount(q.Used[resource].Float()), formatAmount(limit.Float()))
		}
	}
	return ""
}

func shortage(why client.Why, use engine.ResourceUse, need float64) string {
	switch {
	case use.Capacity == 0:
		return "no candidate has any"
	case need > use.Capacity:
		return "the fleet is too small"
	case client.CannotFit(why.Request.Value) && isLackingEverywhere(why, use.Name):
		return "no candidate that takes work has room for a member"
	case client.CannotFit(why.Request.Value):
		return "" // what is free doesn't matter
	case need > use.Free && use.Unavailable > 0:
		return fmt.Sprintf("too little is free; %s more is idle on cordoned or lost candidates", formatAmount(use.Unavailable))
	case need > use.Free:
		return "too little is free"
	case isLackingEverywhere(why, use.Name):
		return "enough is free in all, but no one candidate has enough for a member"
	}
	return ""
}

// isLackingEverywhere reports whether every candidate that takes work was rejected for its capacity, with a resource as the example.
func isLackingEverywhere(why client.Why, resource string) bool {
	if why.Explanation == nil {
		return false
	}
	others, isNamed := why.Explanation.Value.Considered, false
	for _, r := range why.Explanation.Value.Rejected {
		switch r.By {
		case engine.RejectedByCapacity:
			others, isNamed = others-r.Count, r.Reason == "insufficient "+resource
		case engine.RejectedByCordon, engine.RejectedByTTL:
			others -= r.Count
		}
	}
	return others == 0 && isNamed
}

func writeRejections(out *bufio.Writer, why client.Why) {
	if why.Explanation == nil {
		return
	}
	e := why.Explanation.Value
	rows, passed := [][]string{{"CANDIDATES", "REJECTED BY", "FOR EXAMPLE"}}, e.Considered
	for _, r := range slices.SortedStableFunc(slices.Values(e.Rejected), func(a, b client.Rejection) int { return b.Count - a.Count }) {
		if r.Count > 0 {
			rows, passed = append(rows, []string{strconv.Itoa(r.Count), r.By, r.Reason}), passed-r.Count
		}
	}
	subject := "a member"
	if e.Role != "" {
		subject += " of the role " + Safe(e.Role)
	}
	if e.Considered > 0 {
		fmt.Fprintf(out, "\nCandidates that have room for %s, and pass the filters of the profile %s: %d of %d\n", subject, Safe(e.Profile), passed, e.Considered)
	}
	if len(rows) > 1 {
		_ = writeRows(out, "  ", rows)
	}
	for _, warning := range e.Warnings {
		fmt.Fprintf(out, "  warning: %s\n", Safe(warning))
	}
}

func writeAhead(out *bufio.Writer, why client.Why) {
	s := why.Request.Value
	name := Safe(client.QueueOf(s.Request))
	if s.Position <= 1 {
		fmt.Fprintf(out, "\nNobody is ahead of it in the queue %s.\n", name)
		return
	}
	fmt.Fprintf(out, "\nIt is behind %s in the queue %s:\n", Plural(s.Position-1, "request"), name)
	rows := [][]string{{"POSITION", "REQUEST", "PRIORITY", "AGE", "NEEDS", "AHEAD BY", "WAITS BECAUSE"}}
	for _, item := range why.Ahead {
		a, rule := item.Value, "age"
		if a.Priority > s.Priority {
			rule = "priority"
		} else if a.Arrived.After(s.Arrived) {
			rule = "order plugins"
		}
		rows = append(rows, []string{strconv.Itoa(a.Position), a.ID, strconv.Itoa(a.Priority), formatSpan(time.Since(a.Arrived)), formatNeeds(a.Request), rule, a.Reason})
	}
	if len(why.Ahead) == 0 {
		return
	}
	_ = writeRows(out, "  ", rows)
	if more := s.Position - 1 - len(why.Ahead); more > 0 {
		fmt.Fprintf(out, "  and %d more\n", more)
	}
}

func writeRivals(out *bufio.Writer, why client.Why) {
	if len(why.Rivals) == 0 {
		return
	}
	fmt.Fprintln(out, "\nRequests wait in other queues too:")
	rows := [][]string{{"QUEUE", "NEXT REQUEST", "NEEDS", "GOES", "BECAUSE"}}
	for _, r := range why.Rivals {
		goes := "later"
		if r.GoesFirst {
			goes = "first"
		}
		rows = append(rows, []string{r.Queue, r.Next.Value.ID, formatNeeds(r.Next.Value.Request), goes, ruleText(r, why.Request.Value)})
	}
	_ = writeRows(out, "  ", rows)
	if why.MoreRivals > 0 {
		fmt.Fprintf(out, "  and %s with a higher share\n", Plural(why.MoreRivals, "more queue"))
	}
}

func ruleText(r client.Rival, own queue.Status) string {
	first, second, firstQueue, secondQueue := own, r.Next.Value, r.Ours, r.Theirs
	if r.GoesFirst {
		first, second, firstQueue, secondQueue = second, first, secondQueue, firstQueue
	}
	switch r.Rule {
	case client.RuleQuota:
		return fmt.Sprintf("%s stays within a quota, and %s would borrow", first.ID, second.ID)
	case client.RuleShare:
		return fmt.Sprintf("%s has a lower share than %s: %s against %s", firstQueue.Name, secondQueue.Name, formatShare(firstQueue.Share), formatShare(secondQueue.Share))
	case client.RulePriority:
		return fmt.Sprintf("the shares are equal, and %s has the higher priority", first.ID)
	}
	return fmt.Sprintf("shares and priorities are equal, and %s is older; order plugins may overrule that", first.ID)
}
