package fleet

import (
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/engine"
)

// A Query says what an [Overview] is to show.
type Query struct {
	// Group is the label to show. If it is nil, a label that divides the fleet well is chosen. If it is empty, none is shown.
	Group *string
	// Resource is the resource to show. If it is empty, one is chosen.
	Resource string
	// Match keeps the candidates that have this text in their id, or in a label written as KEY=VALUE. Case doesn't matter.
	Match string
	Limit int
}

// An Overview shows one label and one resource of each candidate.
type Overview struct {
	Labels    []string `json:"labels"`
	Resources []string `json:"resources"`
	Group     string   `json:"group"`
	Resource  string   `json:"resource"`
	// Total counts all candidates, and Matched those that match. Items has the first of those, up to the limit.
	Total   int    `json:"total"`
	Matched int    `json:"matched"`
	Items   []Item `json:"items"`
}

// An Item is one candidate of an [Overview].
type Item struct {
	ID string `json:"id"`
	// Group is the label's value, or nil if the candidate lacks the label.
	Group    *string `json:"group,omitempty"`
	Capacity float64 `json:"capacity,omitempty"`
	// Taken is what is reserved, and what is used outside Berth.
	Taken    float64 `json:"taken,omitempty"`
	Cordoned bool    `json:"cordoned,omitempty"`
	Lost     bool    `json:"lost,omitempty"`
}

// Overview answers a query.
func (s *Snapshot) Overview(q Query) Overview {
	o := Overview{Labels: s.labels, Resources: s.resources, Resource: q.Resource, Total: len(s.candidates)}
	o.Items = make([]Item, 0, min(q.Limit, o.Total))
	if q.Group != nil {
		o.Group = *q.Group
	} else {
		o.Group = s.defaultGroup()
	}
	if o.Resource == "" {
		o.Resource = s.defaultResource()
	}
	match := strings.ToLower(q.Match)
	for i := range s.candidates {
		if c := &s.candidates[i]; matches(c, match) {
			o.Matched++
			if len(o.Items) < q.Limit {
				o.Items = append(o.Items, itemOf(c, o.Group, o.Resource))
			}
		}
	}
	return o
}

func matches(c *engine.CandidateState, lowerCase string) bool {
	if strings.Contains(strings.ToLower(c.ID), lowerCase) {
		return true
	}
	for key, value := range c.Labels {
		if strings.Contains(strings.ToLower(key+"="+value), lowerCase) {
			return true
		}
	}
	return false
}

func itemOf(c *engine.CandidateState, group, kind string) Item {
	item := Item{ID: c.ID, Cordoned: c.Cordoned, Lost: c.Lost}
	if value, has := c.Labels[group]; has {
		item.Group = &value
	}
	// Whole thousandths add up exactly in any order, so a full candidate is exactly full.
	var capacity, taken float64
	for name, amount := range c.Capacity {
		if engine.ResourceKind(name) == kind {
			capacity += float64(amount.Milli())
			taken += float64(c.Used[name].Milli()) + float64(c.Reserved[name].Milli())
		}
	}
	item.Capacity, item.Taken = capacity/1000, taken/1000
	return item
}

// defaultGroup is "rack", or else the label with the most values, among those whose groups have two candidates on average.
func (s *Snapshot) defaultGroup() (best string) {
	if slices.Contains(s.labels, "rack") {
		return "rack"
	}
	const mostGroups = 200
	limit := min(mostGroups, len(s.candidates)/2)
	values := map[string]map[string]bool{}
	for _, label := range s.labels {
		values[label] = map[string]bool{}
	}
	for i := range s.candidates {
		for label, value := range s.candidates[i].Labels {
			if seen := values[label]; len(seen) <= limit {
				seen[value] = true
			}
		}
	}
	most := 1
	for _, label := range s.labels {
		if count := len(values[label]); count > most && count <= limit {
			best, most = label, count
		}
	}
	return best
}

// defaultResource prefers a GPU, such as "gpu" or "nvidia.com/gpu", which is what a fleet that has any runs out of.
func (s *Snapshot) defaultResource() string {
	for _, ending := range []string{"gpu", "cpu", ""} {
		for _, name := range s.resources {
			if strings.HasSuffix(name, ending) {
				return name
			}
		}
	}
	return ""
}
