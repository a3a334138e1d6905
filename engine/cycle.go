package engine

import (
	"errors"
	"fmt"

	"github.com/berth-scheduler/berth/sdk"
)

// A cycle decides one request. Cycles are pooled for the sake of their buffers,
// so that a decision's allocations don't grow with the number of candidates.
type cycle struct {
	errand
	source

	// The attempt under way.
	start    stamp
	limits   map[uint32]limit // by row
	refusals int

	// The round under way.
	considered, gridRows int
	watchful             []watchful
	causes               []cause
	rejected             []rejection // only while explaining
	scored               []scored    // only while explaining
	raw                  []float64   // the same

	// For the result cache.
	shape   []byte
	names   list[struct{}]
	values  []float64
	fresh   []uint64
	missing []int
	subset  []uint32

	standings []standing
	spare     []float64
	verdicts  sdk.Verdicts
	picks     sdk.Picks
	seen      []bool
}

// An errand is what a cycle knows of its request, and has to show for it.
type errand struct {
	asked    Request
	profiles *profileSet
	profile  *profile
	Option
	alone                    bool
	lostRaces                int
	shapeKnown, shapeRepeats bool
	skipped                  []*step
	trying                   []*Plugin // those whose rest is over, and that this cycle is the one to try
	informed                 []*Plugin

	placements   []Placement
	fallbacks    []string
	warnings     []string
	specWarnings []string // apart, because each attempt finds them anew
	explanation  *Explanation
}

// run is one attempt: it places every member, a round at a time, and reserves.
func (c *cycle) run() error {
	for c.beginAttempt(); c.remaining > 0; c.round++ {
		if err := c.runRound(); err != nil {
			return c.withProgress(err)
		}
	}
	return c.reserve()
}

func (c *cycle) runRound() error {
	if err := c.evaluate(); err != nil {
		return err
	}
	if len(c.rows) == 0 {
		return c.noneFits()
	}
	if err := c.pick(); err != nil {
		return err
	}
	return c.allocate()
}

// evaluate leaves the survivors in rows, and their totals beside them.
func (c *cycle) evaluate() error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	if err := c.fit(); err != nil {
		return err
	}
	if err := c.filter(); err != nil {
		return err
	}
	if err := c.score(); err != nil {
		return err
	}
	if c.explainingRound() {
		c.explain()
	}
	return nil
}

func (c *cycle) beginAttempt() {
	c.table.mu.RLock()
	c.grid, c.start = c.table.grid, c.table.clock
	c.table.mu.RUnlock()
	c.remaining, c.round = c.request.count(), 0
	c.limits, c.refusals = nil, 0
	c.reads = reads{domains: c.reads.domains[:0], memories: c.reads.memories[:0]}
	c.holds.reset()
}

func (c *cycle) placed() int { return c.request.count() - c.remaining }

func (c *cycle) explainingRound() bool { return (c.explaining || c.ranking != nil) && c.placed() == 0 }

// withProgress says how far a gang got before it was refused.
func (c *cycle) withProgress(err error) error {
	if reason, ok := errors.AsType[refusal](err); ok && c.placed() > 0 {
		return refusal(fmt.Sprintf("only %d of %d members fit; then %s", c.placed(), c.request.count(), reason))
	}
	if short, ok := errors.AsType[shortage](err); ok {
		return refusal(fmt.Sprintf("only %d of %d members fit: insufficient %s", c.placed()+short.room, c.request.count(), short.resource))
	}
	return err
}
