package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// maxLostRaces is how often a cycle runs beside others before it runs alone.
const maxLostRaces = 3

// An Option changes one call of [Engine.Schedule] or [Engine.Rank].
type Option struct {
	explaining, dryRun, pastCordons, offeredSpec bool
	ranking                                      *Ranking
}

// Explain adds an [Explanation] to the decision, and changes nothing else.
func Explain() Option { return Option{explaining: true} }

// DryRun decides without reserving, as if the request's id were new.
func DryRun() Option { return Option{dryRun: true} }

// RankInto fills a [Ranking], and changes nothing else.
func RankInto(r *Ranking) Option { return Option{ranking: r} }

// PastCordons is a [DryRun] that takes cordoned candidates for open ones.
func PastCordons() Option { return Option{dryRun: true, pastCordons: true} }

// OfferedSpec is for a request whose spec a program has filled with all that a plugin
// might want. A key that no plugin reads is then no cause for a warning or an error.
func OfferedSpec() Option { return Option{offeredSpec: true} }

// Schedule decides a request and reserves its placements. The error is not nil
// exactly when the decision's status is [StatusError].
//
// While its reservation lives, the same request gets the placements that it holds and
// reserves nothing more. Another request under that id gets [ErrConflict].
func (e *Engine) Schedule(ctx context.Context, r Request, options ...Option) (Decision, error) {
	var began time.Time
	if e.options.Observer.Decided != nil {
		began = time.Now()
	}
	c := e.newCycle(ctx, r, options...)
	defer c.finish()

	err := c.prepare()
	if err == nil {
		err = c.decide()
	}
	d, err := c.decision(err)
	if e.options.Observer.Decided != nil {
		event := DecisionEvent{Status: d.Status, DryRun: c.dryRun, LostRaces: c.lostRaces, Duration: time.Since(began)}
		if c.profile != nil {
			event.Profile = c.profile.name
		}
		e.options.Observer.Decided(event)
	}
	return d, err
}

// Evaluate runs a cycle up to its totals. It picks and reserves nothing.
func (e *Engine) Evaluate(ctx context.Context, r Request) (Evaluation, error) {
	c := e.newCycle(ctx, r, Explain())
	defer c.finish()
	if err := c.evaluateOnly(); err != nil {
		return Evaluation{}, err
	}
	return Evaluation{*c.explanation, c.warnings}, nil
}

// Rank is [Engine.Evaluate] into a [Ranking].
func (e *Engine) Rank(ctx context.Context, r Request, into *Ranking, options ...Option) error {
	c := e.newCycle(ctx, r, append(slices.Clip(options), RankInto(into))...)
	defer c.finish()
	return c.evaluateOnly()
}

func (c *cycle) evaluateOnly() error {
	if err := c.prepare(); err != nil {
		return err
	}
	c.beginAttempt()
	return c.evaluate()
}

func (e *Engine) newCycle(ctx context.Context, r Request, options ...Option) *cycle {
	c, _ := e.cycles.Get().(*cycle)
	c.errand = errand{asked: r, profiles: e.lockProfiles()}
	c.engine, c.table, c.ctx, c.now, c.request = e, &e.table, ctx, e.now(), &c.asked
	for _, o := range options {
		c.Option = Option{c.explaining || o.explaining, c.dryRun || o.dryRun, c.pastCordons || o.pastCordons, c.offeredSpec || o.offeredSpec, cmp.Or(o.ranking, c.ranking)}
	}
	if c.ranking != nil {
		c.ranking.clear()
	}
	return c
}

func (c *cycle) finish() {
	c.profiles.inUse.RUnlock()
	c.errand, c.ctx, c.callCtx, c.grid = errand{}, nil, nil, nil
	c.engine.cycles.Put(c)
}

func (c *cycle) prepare() error {
	if c.profiles.closed {
		return ErrClosed
	}
	if err := c.request.Validate(); err != nil {
		return err
	}
	if c.profile = c.profiles.byName[c.request.profile()]; c.profile == nil {
		names := slices.Sorted(maps.Keys(c.profiles.byName))
		if len(names) == 0 {
			names = []string{"none"}
		}
		return failure(ErrInvalid, "there is no profile %.100q; the profiles are: %s", c.request.profile(), strings.Join(names, ", "))
	}
	c.demands = demandsOf(c.demands[:0], c.request.Demand)
	return c.engine.expireBy(c.ctx, c.now)
}

// decide runs the cycle until it doesn't lose a race.
func (c *cycle) decide() error {
	if repeated, err := c.lookForRepeat(); repeated {
		return err
	}
	err := c.run()
	for errors.Is(err, errLostRace) {
		if c.lostRaces++; c.lostRaces < maxLostRaces {
			err = c.run()
		} else {
			err = c.runAlone()
		}
	}
	c.engine.deliver(c.informed)
	if err != nil {
		// The same request, sent twice at once, may have taken the room itself.
		if repeated, err := c.lookForRepeat(); repeated {
			return err
		}
	}
	if _, refused := errors.AsType[refusal](err); refused { // a mistyped key may be the very cause
		return cmp.Or(c.checkSpec(false), err)
	}
	return err
}

func (c *cycle) runAlone() error {
	for _, t := range c.rivalTurns() {
		if err := t.takeAlone(c.ctx); err != nil {
			return err
		}
		defer t.endAlone()
	}
	c.alone = true
	return c.run()
}

func (c *cycle) lookForRepeat() (repeated bool, err error) {
	if c.dryRun {
		return false, nil
	}
	c.table.mu.RLock()
	defer c.table.mu.RUnlock()
	return c.answerRepeat()
}

// answerRepeat answers from the reservation under the request's id, if there is one.
func (c *cycle) answerRepeat() (repeated bool, err error) {
	res := c.table.reservations[c.request.ID]
	if res == nil {
		return false, nil
	}
	c.fallbacks, c.warnings, c.specWarnings, c.explanation = nil, nil, nil, nil
	if !res.request.sameAs(c.request) {
		return true, conflict(c.request.ID)
	}
	c.placements = res.placements()
	members := 0
	for _, p := range c.placements {
		members += p.Count
	}
	if members < c.request.count() {
		c.warnings = []string{fmt.Sprintf("only %d of the %d members are still reserved; the others were released, or their candidate was removed", members, c.request.count())}
	}
	return true, nil
}

func (c *cycle) decision(outcome error) (Decision, error) {
	d := Decision{Request: c.request.ID, Warnings: append(c.warnings, c.specWarnings...), Explain: c.explanation}
	if outcome == nil {
		d.Status, d.Placements, d.Fallbacks = StatusPlaced, c.placements, c.fallbacks
		if d.Explain != nil {
			d.Explain.UnreadSpec = c.unreadSpec(true)
		}
		return d, nil
	}
	d.Status, d.Reason = StatusError, outcome.Error()
	if _, ok := errors.AsType[refusal](outcome); ok {
		d.Status, outcome = StatusUnschedulable, nil
	}
	return d, outcome
}
