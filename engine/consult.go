package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/cache"
	"github.com/berth-scheduler/berth/engine/internal/pool"
	"github.com/berth-scheduler/berth/sdk"
)

// An answer tells how a plugin took a question. If neither given nor refused
// is set, the plugin abstained or was skipped.
type answer struct {
	given   bool
	refused bool
	reason  string // for a refusal
	read    reads
}

// liftedBy returns the kinds of change that could give another answer about a candidate.
func (a answer) liftedBy(s *step) Lift {
	if !s.pure() || a.read.elsewhere {
		return liftAnything
	}
	lift := LiftDescription
	if a.read.Load {
		lift |= LiftLoad
	}
	if a.read.Metrics != 0 {
		lift |= LiftMetrics
	}
	return lift
}

// consult puts a question to a plugin, and applies the step's on_error. An error ends the attempt.
func (c *cycle) consult(q *question, run hookCall) (a answer, err error) {
	s := q.step
	if s.idleFor(c.request) {
		return answer{}, nil
	}
	q.spotCheck = q.spotCheck || c.recording == allRowsAsACheck
	if s.skippable && (slices.Contains(c.skipped, s) || c.skipIfResting(s, false)) { // a gang pays for a failure only once
		return answer{}, nil
	}
	if err := c.ctx.Err(); err != nil {
		return answer{}, err
	}
	if err := s.plugin.pool.Use(c.ctx, func(slot pool.Slot) { a, err = c.consultInSlot(slot, q, run) }); err != nil {
		return answer{}, err
	}
	return a, err
}

func (c *cycle) consultInSlot(slot pool.Slot, q *question, run hookCall) (answer, error) {
	s := q.step
	if s.skippable && c.skipIfResting(s, true) { // the rest may have begun during the wait for the slot
		return answer{}, nil
	}
	if s.plugin.stateful {
		if err := slot.CatchUp(c.ctx, s.skippable); err != nil {
			return c.interpret(s, err)
		}
	}
	a, err := c.interpret(s, c.source.call(c.ctx, slot, q, run))
	a.read = c.source.read
	c.noteReads(s, a.read)
	if q.hook == abi.HookFilter || q.hook == abi.HookAllocate {
		c.premises.add(a.read, c.source.domains)
		if s.plugin.stateful && !s.pure() {
			c.premises.addMemory(s.plugin, slot.Heard())
		}
	}
	return a, err
}

// skipIfResting skips a plugin that keeps failing. When its rest is over, one cycle gets to try it.
func (c *cycle) skipIfResting(s *step, aboutToCall bool) (skipped bool) {
	if slices.Contains(c.onTrial, s.plugin) {
		return false
	}
	rest, lastFault := s.plugin.pool.Rest(c.now, aboutToCall)
	if rest == pool.Resting {
		c.skip(s, "it is resting after repeated failures, the last being: "+lastFault)
	}
	if rest == pool.OnTrial && aboutToCall {
		c.onTrial = append(c.onTrial, s.plugin)
	}
	return rest == pool.Resting
}

// interpret says what the result of a hook means for the request.
func (c *cycle) interpret(s *step, err error) (answer, error) {
	if err == nil {
		return answer{given: true}, nil
	}
	if fault, ok := errors.AsType[*sdk.Fault](err); ok {
		if s.skippable {
			c.skip(s, fault.Message)
			return answer{}, nil
		}
		return answer{}, fmt.Errorf("%s %s: %w", s.duty, s.Plugin, fault)
	}
	switch sdk.StatusOf(err) {
	case abi.StatusAbstain:
		return answer{}, nil
	case abi.StatusRefuse:
		return answer{refused: true, reason: pool.OneLine(err.Error())}, nil
	case abi.StatusBadRequest:
		return answer{}, failure(ErrInvalid, "%s %s%s: %s", s.duty, s.Plugin, c.roleAtFault(s), pool.OneLine(err.Error()))
	default:
		return answer{}, err
	}
}

// roleAtFault names the role that a plugin has called a bad request. A picker's keys belong to the whole request.
func (c *cycle) roleAtFault(s *step) string {
	if c.booked.Name == "" || s.duty == dutyPicker {
		return ""
	}
	return ", for the role " + pool.OneLine(c.booked.Name)
}

func (c *cycle) skip(s *step, why string) {
	c.skipped = append(c.skipped, s)
	c.warnings = append(c.warnings, fmt.Sprintf("%s %s was skipped: %s", s.duty, s.Plugin, why))
}

func malformed(format string, args ...any) error {
	return &sdk.Fault{Kind: sdk.FaultMalformed, Message: fmt.Sprintf(format, args...)}
}

// cacheEntry returns where a step's results for this request are kept, or nil if they are not to be.
// Results that rest on tentative room are true for no other cycle, so they stay out of the cache.
func (c *cycle) cacheEntry(s *step, b batch) *cache.Entry {
	if !s.pure() || c.placed() > 0 || c.view.AssumesLoad() || c.rows != nil || c.recording != notRecording && c.recording != allRowsAgain || s.idleFor(c.request) {
		return nil
	}
	return c.cache.Entry(&s.cacheUser, len(b.rows), c.allRows)
}

// forCache tells the cache how a call went. The caller adds the results.
func (c *cycle) forCache(s *step, a answer) cache.Answer {
	return cache.Answer{Skipped: slices.Contains(c.skipped, s), Read: a.read.Changes, ReadMore: a.read.uncacheable, ReadDetails: a.read.details, ReadCount: a.read.count}
}

// fromCache makes an answer of a use of the cache. If none is given, the plugin has to be asked after all.
func (c *cycle) fromCache(s *step, outcome cache.Outcome) answer {
	if outcome.Impurity != "" {
		s.foundImpure(outcome.Impurity)
	}
	a := answer{given: outcome.Served, read: reads{Changes: outcome.Read, details: outcome.ReadDetails, count: outcome.ReadCount}}
	c.noteReads(s, a.read)
	return a
}

func (c *cycle) noteReads(s *step, read reads) {
	c.read.add(read)
	if s.duty == dutyFilter {
		c.readByFilters.add(read)
	}
}
