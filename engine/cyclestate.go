package engine

import (
	"cmp"
	"context"

	"github.com/berth-scheduler/berth/engine/internal/buffer"
	"github.com/berth-scheduler/berth/engine/internal/cache"
	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/sdk"
)

// A cycle decides one request. Cycles are reused for the sake of their buffers,
// so that a decision's allocations don't grow with the number of candidates.
type cycle struct {
	requestState
	roles []role

	// The attempt under way.
	lastEventSeen uint64
	grants        []grant
	search        roleSearch
	refusedPicks  int
	premises      premises
	loan          loan

	// The round under way.
	allRows    int
	rejections rejections
	hopeful    bool     // see survey
	scored     []scored // only if the round is kept
	recording  recording
	// What the round's calls have read. It is cleared only for a recording.
	read, readByFilters reads

	// Parts that keep buffers of their own.
	ownView   table.View
	source    source
	cache     cache.Session
	totals    weightedSum
	verdicts  sdk.Verdicts
	picks     sdk.Picks
	lineup    lineup
	arranger  sdk.Arranger
	shortlist shortlist
	buffers   struct {
		unplaced                                 []table.Part
		rows, limits, dropped, withFull, removed []uint32
		clamped                                  []int
		sorter                                   buffer.Sorter
		standings                                []table.Standing
		scores, rawScores, outcomes              []float64
		picked                                   []bool
	}
}

// requestState holds one request's inputs and results. It is cleared before the cycle is reused.
type requestState struct {
	subject
	engine   *Engine
	ctx      context.Context
	asked    Request // with all its roles
	options  Option
	whatIf   table.WhatIf
	rows     *table.Table // if set, it stands in for the engine's table
	profiles *profileSet
	profile  *profile

	runsAlone bool
	lostRaces int
	skipped   []*step
	onTrial   []*Plugin // those whose rest is over, and that this cycle gets to try
	informed  []*Plugin // those that have yet to hear of the reservation
	shadowed  shadowed

	placements   []Placement
	fallbacks    []string
	warnings     []string
	specWarnings []string // apart from the others, because each attempt finds them anew
	explanation  *Explanation
}

// withCycle calls a function with a fresh cycle for a request, on the present profiles.
// Their plugins stay open until it returns.
func (e *Engine) withCycle(ctx context.Context, r *Request, use func(*cycle)) {
	profiles := e.profiles.Load()
	for !profiles.inUse.TryRLock() { // only a set that has been replaced refuses the lock
		profiles = e.profiles.Load()
	}
	defer profiles.inUse.RUnlock()
	c, _ := e.cycles.Get().(*cycle)
	defer e.recycle(c)
	c.engine, c.ctx, c.asked, c.profiles = e, ctx, *r, profiles
	c.view, c.now, c.source.subject = &c.ownView, e.now(), &c.subject
	use(c)
}

func (e *Engine) recycle(c *cycle) {
	c.requestState, c.recording = requestState{}, notRecording
	for i := range c.roles {
		c.roles[i].forget()
	}
	c.ownView.Close()
	c.source.forget()
	c.cache.End()
	e.cycles.Put(c)
}

// prepare takes the options, checks the request, and finds its profile.
func (c *cycle) prepare(options []Option) (err error) {
	for _, o := range options {
		c.options = c.options.with(o)
	}
	if c.options.ranking != nil {
		c.options.ranking.clear()
	}
	if c.profile, err = c.engine.admit(c.profiles, &c.asked); err != nil {
		return err
	}
	for _, o := range options {
		if o.overlay != nil {
			if err := o.overlay.addTo(&c.whatIf); err != nil {
				return err
			}
		}
	}
	c.prepareRoles()
	return c.engine.expireBy(c.ctx, c.now)
}

// admit checks a request, and returns the profile that decides it.
func (e *Engine) admit(profiles *profileSet, r *Request) (*profile, error) {
	if profiles.closed {
		return nil, ErrClosed
	}
	if err := r.Validate(); err != nil {
		return nil, err
	}
	if r.Queue != "" {
		if err := checkQueue(e.table, r.Queue); err != nil {
			return nil, err
		}
	}
	named, err := profiles.find(r.profile())
	if err != nil {
		return nil, err
	}
	return named.deciding(r.ID), nil
}

func (c *cycle) beginAttempt() {
	c.lastEventSeen = c.engine.events.last.Load()
	c.noteStateForShadow()
	c.view.Open(cmp.Or(c.rows, c.engine.table), c.whatIf, c.promisesIn)
	for i := range c.roles {
		r := &c.roles[i]
		r.remaining, r.limits, r.pinned, r.eligible = r.request.Members(), nil, nil, nil
	}
	clear(c.grants)
	c.grants, c.round, c.refusedPicks, c.search = c.grants[:0], 0, 0, roleSearch{}
	c.premises.reset()
}
