package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

// Schedule decides a request and reserves its placements. The error is not nil
// exactly when the decision's status is [StatusError].
//
// While its reservation lives, the same request gets the placements that it holds and
// reserves nothing more. Another request under that id gets [ErrConflict].
func (e *Engine) Schedule(ctx context.Context, r Request, options ...Option) (d Decision, err error) {
	var began time.Time
	if e.options.Observer.Decided != nil {
		began = time.Now()
	}
	e.withCycle(ctx, &r, func(c *cycle) { d, err = c.run(options, began) })
	return d, err
}

func (c *cycle) run(options []Option, began time.Time) (Decision, error) {
	outcome := c.prepare(options)
	if outcome == nil {
		outcome = c.decide()
	}
	d, err := c.decision(outcome)
	c.tellShadowOfFailure(&d, err)
	c.report(&d, err, began)
	return d, err
}

// Check returns an error unless the request is valid, and its profile and its queue exist. It asks no plugin.
func (e *Engine) Check(r Request) error {
	_, err := e.admit(e.profiles.Load(), &r)
	return err
}

// Evaluate runs a cycle up to its totals. It picks and reserves nothing.
// Of a request with roles, it evaluates the role with the most members.
func (e *Engine) Evaluate(ctx context.Context, r Request) (evaluation Evaluation, err error) {
	e.withCycle(ctx, &r, func(c *cycle) {
		if err = c.evaluateOnly(Explain()); err == nil {
			evaluation = Evaluation{*c.explanation, c.warnings}
		}
	})
	return evaluation, err
}

// Rank is [Engine.Evaluate] into a [Ranking].
func (e *Engine) Rank(ctx context.Context, r Request, into *Ranking, options ...Option) (err error) {
	e.withCycle(ctx, &r, func(c *cycle) { err = c.evaluateOnly(append(slices.Clip(options), RankInto(into))...) })
	return err
}

func (c *cycle) evaluateOnly(options ...Option) error {
	if err := c.prepare(options); err != nil {
		return err
	}
	c.beginAttempt()
	_, err := c.evaluate()
	return err
}

// decide makes attempts until one doesn't lose a race.
func (c *cycle) decide() error {
	const racesBeforeRunningAlone = 3
	if existing := c.existingReservation(); existing != nil {
		return c.answerRepeat(existing)
	}
	err := c.attempt()
	for errors.Is(err, errLostRace) {
		c.lostRaces++
		if c.lostRaces < racesBeforeRunningAlone {
			err = c.attempt()
		} else {
			c.runsAlone = true
			err = runAlone(c.ctx, c.rivalTurns(), c.attempt)
		}
	}
	deliverNotices(c.informed)
	if err == nil {
		return nil
	}
	if existing := c.existingReservation(); existing != nil { // the same request, sent twice at once, may have taken the room itself
		return c.answerRepeat(existing)
	}
	if isRefusal(err) { // a mistyped key of the spec may be the very cause
		return cmp.Or(c.checkSpec(StatusUnschedulable), err)
	}
	return err
}

// rivalTurns returns the turns of all engines that can make the cycle lose its race. Those are
// its own engine, and any that tells one of its stateful filters or allocators of changes.
func (c *cycle) rivalTurns() []*turn {
	turns := []*turn{&c.engine.turn}
	for _, s := range slices.Concat(c.profile.filters, c.profile.allocators) {
		for _, sender := range s.plugin.pool.Senders() {
			if n, ok := sender.(*notifier); ok {
				turns = append(turns, &n.engine.turn)
			}
		}
	}
	return turns
}

// existingReservation returns the reservation under the request's id, or nil. A dry run takes the id to be new.
func (c *cycle) existingReservation() (res *table.Reservation) {
	if !c.options.dryRun && !c.options.growing {
		c.engine.table.Read(func(r table.Reader) { res = r.Reservation(c.asked.ID) })
	}
	return res
}

// answerRepeat answers from the reservation that already exists under the request's id.
func (c *cycle) answerRepeat(existing *table.Reservation) error {
	c.fallbacks, c.warnings, c.specWarnings, c.explanation = nil, nil, nil, nil
	if !requestOf(existing).request.SameAs(&c.asked) {
		return conflict(c.asked.ID)
	}
	c.placements = publicPlacements(existing.Parts)
	members := 0
	for _, p := range c.placements {
		members += p.Count
	}
	if members < c.asked.Members() {
		c.warnings = []string{fmt.Sprintf("only %d of the %d members are still reserved; the others were released, or their candidate was removed", members, c.asked.Members())}
	}
	return nil
}

func (c *cycle) decision(outcome error) (Decision, error) {
	d := Decision{Request: c.asked.ID, Warnings: append(c.warnings, c.specWarnings...), Explain: c.explanation}
	if c.profile != nil && c.profile.name != c.asked.profile() {
		d.Canary = c.profile.name
	}
	if outcome == nil {
		d.Status, d.Placements, d.Fallbacks = StatusPlaced, c.placements, c.fallbacks
		if d.Explain != nil {
			d.Explain.UnreadSpec = c.unreadSpec(StatusPlaced)
		}
		return d, nil
	}
	d.Status, d.Reason = StatusError, outcome.Error()
	if refused, ok := errors.AsType[refusedError](outcome); ok {
		d.Status, d.Refusal = StatusUnschedulable, refused.Refusal
		return d, nil
	}
	return d, outcome
}

// report tells subscribers of a valid request that was not placed, and the observer of every decision.
// A placement needs no event from here, because its reservation has made one.
func (c *cycle) report(d *Decision, err error, began time.Time) {
	valid := c.profile != nil && !errors.Is(err, ErrInvalid) && !errors.Is(err, ErrConflict)
	if d.Status != StatusPlaced && valid && !c.options.dryRun {
		c.engine.events.publishNotPlaced(&c.asked, d, c.engine.now())
	}
	if decided := c.engine.options.Observer.Decided; decided != nil {
		event := DecisionEvent{Status: d.Status, DryRun: c.options.dryRun, LostRaces: c.lostRaces, Duration: time.Since(began)}
		if c.profile != nil {
			event.Profile = c.profile.name
		}
		decided(event)
	}
}
