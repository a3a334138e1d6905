package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// A hookCall runs a hook on an instance, and checks the result while the
// instance can still be ended for it.
type hookCall func(in *sdk.Instance, b *sdk.Batch) error

// consult calls a step's hook over the source's rows, and applies on_error. If
// the plugin abstains or is skipped, it has not answered and there is no error.
func (c *cycle) consult(s *step, hook abi.Hook, run hookCall) (answered bool, err error) {
	if s.skippable && (slices.Contains(c.skipped, s) || c.skipsResting(s, false)) { // a gang pays for a failure once
		return false, nil
	}
	if err := c.ctx.Err(); err != nil {
		return false, err
	}
	if err := s.plugin.enter(c.ctx); err != nil {
		return false, err
	}
	defer s.plugin.leave()
	if s.skippable && c.skipsResting(s, true) { // the rest may have begun during the wait
		return false, nil
	}
	if s.plugin.stateful {
		if err := c.catchUp(s); err != nil {
			return false, c.settle(s, err)
		}
	}
	if err = c.call(s, hook, run); err == nil {
		return true, nil
	}
	return false, c.settle(s, err)
}

func (c *cycle) skipsResting(s *step, calling bool) bool {
	if slices.Contains(c.trying, s.plugin) {
		return false
	}
	lastFault, resting := s.plugin.resting(c.now, calling)
	if resting {
		c.skip(s, "it is resting after repeated failures, the last being: "+lastFault)
	} else if calling && lastFault != "" {
		c.trying = append(c.trying, s.plugin)
	}
	return resting
}

// settle says what a hook's error means for the request.
func (c *cycle) settle(s *step, err error) error {
	if fault, ok := errors.AsType[*sdk.Fault](err); ok {
		if s.skippable {
			c.skip(s, fault.Message)
			return nil
		}
		return fmt.Errorf("%s %s: %w", s.role, s.Plugin, fault)
	}
	switch sdk.StatusOf(err) {
	case abi.StatusAbstain:
		return nil
	case abi.StatusRefuse:
		return refusal(oneLine(err.Error()))
	case abi.StatusBadRequest:
		return failure(ErrInvalid, "%s %s: %s", s.role, s.Plugin, oneLine(err.Error()))
	default:
		return err
	}
}

func (c *cycle) skip(s *step, why string) {
	c.skipped = append(c.skipped, s)
	c.warnings = append(c.warnings, fmt.Sprintf("%s %s was skipped: %s", s.role, s.Plugin, why))
}

// call runs a hook for the holder of a slot. Whatever is the plugin's own
// failure comes back as an *sdk.Fault, and has been reported.
func (src *source) call(s *step, hook abi.Hook, run hookCall) error {
	observer, p := &src.engine.options.Observer, s.plugin
	src.begin(s, hook)
	in, restarted, err := p.take(src.callCtx)
	if err != nil {
		if cancelled(src.callCtx, err) {
			return err
		}
		return src.report(s, hook, asFault(err), true)
	}
	if restarted && observer.Restarted != nil {
		observer.Restarted(s.PluginRef)
	}

	var began time.Time
	timed := observer.Called != nil && !src.spotChecking
	if timed {
		began = time.Now()
	}
	err = src.run(in, run)
	if timed {
		observer.Called(CallEvent{s.PluginRef, hook, len(src.rows), time.Since(began)})
	}

	status := sdk.StatusOf(err)
	if status == abi.StatusRefuse && s.role == roleScorer {
		err, status = malformed("refused, which a scorer cannot; abstain instead"), abi.StatusFailed
	}
	switch {
	case status != abi.StatusFailed || errors.Is(err, errLostRace):
		p.giveBack(in)
		if !src.retelling { // old news would hide that the plugin fails on all that is new
			p.succeeded(hook)
		}
		return err
	case cancelled(src.callCtx, err):
		p.discard(in) // it was stopped halfway
		if s.skippable && errors.Is(err, context.DeadlineExceeded) {
			// Callers whose deadlines are shorter than the plugin's would otherwise never be spared it.
			_ = src.report(s, hook, &sdk.Fault{Kind: sdk.FaultDeadline, Message: "ran past the caller's deadline"}, true)
		}
		return err
	}
	fault := asFault(err)
	ends := fault.Kind != sdk.FaultError
	if ends {
		p.discard(in)
	} else {
		p.giveBack(in)
	}
	return src.report(s, hook, fault, ends)
}

func (src *source) run(in *sdk.Instance, run hookCall) (err error) {
	defer recoverFault(&err)
	return run(in, &src.batch)
}

func cancelled(ctx context.Context, err error) bool {
	return ctx.Err() != nil && errors.Is(err, ctx.Err())
}

func asFault(err error) *sdk.Fault {
	if fault, ok := errors.AsType[*sdk.Fault](err); ok {
		return fault
	}
	return &sdk.Fault{Kind: sdk.FaultError, Message: oneLine(err.Error())}
}

func malformed(format string, args ...any) error {
	return &sdk.Fault{Kind: sdk.FaultMalformed, Message: fmt.Sprintf(format, args...)}
}

func (src *source) report(s *step, hook abi.Hook, fault *sdk.Fault, endedInstance bool) error {
	s.plugin.failed(hook, fault.Message, endedInstance, src.engine.now())
	if faulted := src.engine.options.Observer.Faulted; faulted != nil {
		faulted(FaultEvent{s.PluginRef, hook, fault})
	}
	return fault
}
