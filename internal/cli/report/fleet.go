package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/cli/client"
	"github.com/berth-scheduler/berth/queue"
)

// This file has the tables of a daemon's room: its candidates, resources and queues.

// CandidateStates returns "ready", or else one or both of "lost" and "cordoned".
func CandidateStates(c engine.CandidateState) (states []string) {
	if c.Lost {
		states = append(states, "lost")
	}
	if c.Cordoned {
		states = append(states, "cordoned")
	}
	if states == nil {
		return []string{"ready"}
	}
	return states
}

// Candidates lists candidates, each with what is taken of its capacity.
func Candidates(w io.Writer, candidates []engine.CandidateState) error {
	t := newTable(w, "")
	t.row("CANDIDATE", "STATE", "MEMBERS", "TAKEN/CAPACITY", "LABELS")
	for _, c := range candidates {
		taken, use := client.SumByKind(c.Used, c.Reserved), map[string]string{}
		for resource, amount := range taken {
			use[resource] = formatAmount(amount) + "/0"
		}
		for resource, capacity := range client.SumByKind(c.Capacity) {
			use[resource] = formatAmount(taken[resource]) + "/" + formatAmount(capacity)
		}
		t.row(c.ID, strings.Join(CandidateStates(c), ","), strconv.Itoa(c.Members), formatLabels(use), formatLabels(c.Labels))
	}
	return t.Flush()
}

// Endpoints lists the gateway's endpoints.
func Endpoints(w io.Writer, endpoints []engine.CandidateState) error {
	t := newTable(w, "")
	t.row("ENDPOINT", "STATE", "IN FLIGHT", "METRICS", "LABELS")
	for _, e := range endpoints {
		t.row(e.ID, strings.Join(CandidateStates(e), ","), strconv.Itoa(e.Members), formatPairs(e.Metrics, formatAmount), formatLabels(e.Labels))
	}
	return t.Flush()
}

// Cordoned says how a candidate stands after its cordon was set or lifted.
func Cordoned(w io.Writer, c engine.CandidateState) error {
	text := "uncordoned"
	if c.Cordoned {
		text = "cordoned"
	}
	switch {
	case c.Lost:
		text += "; it is lost until it is heard from again"
	case c.Cordoned && c.Members > 0:
		text += "; it still has " + Plural(c.Members, "member")
	}
	_, err := fmt.Fprintf(w, "%s: %s\n", Safe(c.ID), text)
	return err
}

// Resources lists the use of each resource over the whole fleet.
func Resources(w io.Writer, resources []engine.ResourceUse) error {
	t := newTable(w, "")
	t.row("RESOURCE", "TAKEN", "CAPACITY", "RESERVED", "USED OUTSIDE", "UNAVAILABLE", "FREE")
	for _, r := range resources {
		taken := none
		if r.Capacity > 0 {
			taken = fmt.Sprintf("%.0f%%", 100*(r.Used+r.Reserved)/r.Capacity)
		}
		t.row(r.Name, taken, formatAmount(r.Capacity), formatAmount(r.Reserved), formatAmount(r.Used), formatAmount(r.Unavailable), formatAmount(r.Free))
	}
	return t.Flush()
}

// Queues lists queues as a tree. A queue has a row for each resource that it uses, or has a quota or a limit of.
func Queues(w io.Writer, queues []queue.Summary) error {
	paths := map[string][]string{}
	for _, q := range queues {
		for _, above := range client.Lineage(queues, q.Name) {
			paths[q.Name] = append(paths[q.Name], above.Name)
		}
	}
	t := newTable(w, "")
	t.row("QUEUE", "WAITING", "RUNNING", "SHARE", "RESOURCE", "USED", "QUOTA", "LIMIT")
	for _, q := range slices.SortedFunc(slices.Values(queues), func(a, b queue.Summary) int { return slices.Compare(paths[a.Name], paths[b.Name]) }) {
		indent := strings.Repeat("  ", len(paths[q.Name])-1)
		first := []string{indent + Safe(q.Name), strconv.Itoa(q.Waiting), strconv.Itoa(q.Running), formatShare(q.Share)}
		listed := engine.Resources{}
		for _, amounts := range []engine.Resources{q.Used, q.Quota, q.Limit} {
			maps.Copy(listed, amounts)
		}
		if len(listed) == 0 {
			t.row(append(first, none, none, none, none)...)
		}
		for _, resource := range slices.Sorted(maps.Keys(listed)) {
			t.row(append(first, resource, formatAmount(q.Used[resource].Float()), formatBound(q.Quota, resource), formatBound(q.Limit, resource))...)
			first = []string{"", "", "", ""}
		}
	}
	return t.Flush()
}

func formatShare(share float64) string { return fmt.Sprintf("%.3g", share) }

func formatBound(bounds engine.Resources, resource string) string {
	if bound, listed := bounds[resource]; listed {
		return formatAmount(bound.Float())
	}
	return none
}
