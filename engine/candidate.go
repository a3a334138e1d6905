package engine

import (
	"cmp"
	"time"

	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/sdk"
)

// Resources holds an amount for each resource, by name.
type Resources map[string]sdk.Amount

// A Candidate is something that can take requests: a node, a model server, a worker.
type Candidate struct {
	ID     string            `json:"id"`
	Labels map[string]string `json:"labels,omitempty"`
	// Capacity is 0 for a resource that it doesn't list.
	Capacity Resources `json:"capacity,omitempty"`
	// Used is what is taken outside Berth. Reservations come on top of it.
	Used Resources `json:"used,omitempty"`
	// Metrics that are not finite count as missing.
	Metrics map[string]float64  `json:"metrics,omitempty"`
	Sets    map[string][]string `json:"sets,omitempty"`
	// Cordoned keeps new work off the candidate.
	Cordoned bool `json:"cordoned,omitempty"`
	// TTL, if set, is how often the candidate must be heard from, by [Engine.Put] or [Engine.SetMetrics].
	TTL Duration `json:"ttl,omitzero"`
	// Lost is set by the engine when the TTL runs out. The members on the candidate are then lost,
	// and it takes no work until SetMetrics, or a Put that leaves this unset.
	Lost bool `json:"lost,omitempty"`
}

// A CandidateState is a candidate with what the engine has put on it.
// Its Used includes what [Reservation.Outside] reservations take.
type CandidateState struct {
	Candidate
	Reserved Resources `json:"reserved"`
	Members  int       `json:"members"`
}

// Validate returns the first thing that is wrong with the candidate, as an [ErrInvalid].
func (c *Candidate) Validate() error {
	if c.TTL < 0 {
		return failure(ErrInvalid, "ttl is %v; want more than 0", time.Duration(c.TTL))
	}
	return cmp.Or(
		checkID(c.ID),
		checkMap("labels", c.Labels, MaxEntries, checkText),
		checkMap("capacity", c.Capacity, MaxEntries, checkAmount),
		checkMap("used", c.Used, MaxEntries, checkAmount),
		checkMap("metrics", c.Metrics, MaxEntries, nil),
		checkMap("sets", c.Sets, MaxEntries, checkSet),
	)
}

func (c *Candidate) facts() *table.Facts {
	return table.NewFacts(table.Description{Labels: c.Labels, Sets: c.Sets, Capacity: c.Capacity, Used: c.Used, Cordoned: c.Cordoned, Lost: c.Lost, TTL: int64(c.TTL)})
}

func publicCandidate(c table.Candidate) Candidate {
	d := c.Description()
	return Candidate{ID: c.ID, Labels: d.Labels, Capacity: d.Capacity, Used: d.Used, Metrics: c.Metrics.Values(), Sets: d.Sets, Cordoned: d.Cordoned, TTL: Duration(d.TTL), Lost: d.Lost}
}

func candidateState(c table.Candidate, load table.Load) CandidateState {
	state := CandidateState{Candidate: publicCandidate(c), Reserved: load.Reserved, Members: load.Members}
	state.Used = load.Used
	if state.Reserved == nil {
		state.Reserved = Resources{}
	}
	return state
}
