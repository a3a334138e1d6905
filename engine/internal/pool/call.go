package pool

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"unicode"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// A Caller is told what happens to the plugin during its calls.
type Caller interface {
	// Now is the caller's clock, in nanoseconds since 1970.
	Now() int64
	Restarted()
	Faulted(abi.Hook, *sdk.Fault)
}

// A Call describes one call of a hook.
type Call struct {
	Caller Caller
	Hook   abi.Hook
	// Skippable means that the caller could go on without the plugin.
	Skippable bool
	// Retold means that the call tells a new instance of an earlier placement. Its success
	// doesn't count as health, or it would hide that the plugin fails on all that is new.
	Retold bool
}

// Call runs a hook on an instance, and ends the instance if it can no longer be trusted.
// A failure of the plugin's own comes back as an [*sdk.Fault], of which the caller has been told.
func (s Slot) Call(ctx context.Context, call Call, hook func(*sdk.Instance) error) error {
	p := s.pool
	if p.health.firstAsked.Load() == 0 && call.Hook != abi.HookPlaced && call.Hook != abi.HookReleased {
		p.health.firstAsked.Store(call.Caller.Now())
	}
	in, restarted, err := p.take(ctx)
	if err != nil {
		if isCancellation(ctx, err) {
			return err
		}
		return p.fail(call, asFault(err), true)
	}
	if restarted {
		call.Caller.Restarted()
	}

	err = runRecovering(in, hook)
	switch {
	case err == nil || sdk.StatusOf(err) != abi.StatusFailed:
		p.giveBack(in)
		if !call.Retold {
			p.health.succeeded(call.Hook)
		}
		return err
	case isCancellation(ctx, err):
		p.discard(in) // it was stopped halfway
		if call.Skippable && errors.Is(err, context.DeadlineExceeded) {
			// Otherwise the plugin would never be rested for callers whose deadlines are shorter than its own.
			_ = p.fail(call, &sdk.Fault{Kind: sdk.FaultDeadline, Message: "ran past the caller's deadline"}, true)
		}
		return err
	}
	fault := asFault(err)
	endsInstance := fault.Kind != sdk.FaultError
	if endsInstance {
		p.discard(in)
	} else {
		p.giveBack(in)
	}
	return p.fail(call, fault, endsInstance)
}

// Fail counts a fault that the caller found after a call had returned. It returns that fault.
func (p *Pool) Fail(call Call, fault *sdk.Fault) error { return p.fail(call, fault, false) }

func (p *Pool) fail(call Call, fault *sdk.Fault, endedInstance bool) error {
	p.health.failed(call.Hook, fault.Message, endedInstance, call.Caller.Now())
	call.Caller.Faulted(call.Hook, fault)
	return fault
}

func runRecovering(in *sdk.Instance, hook func(*sdk.Instance) error) (err error) {
	defer recoverFault(&err)
	return hook(in)
}

// recoverFault turns a native plugin's panic into the trap that a guest's would be.
func recoverFault(err *error) {
	if r := recover(); r != nil {
		*err = &sdk.Fault{Kind: sdk.FaultTrap, Message: OneLine(fmt.Sprint("panic: ", r)), Stack: string(debug.Stack())}
	}
}

func isCancellation(ctx context.Context, err error) bool {
	return ctx.Err() != nil && errors.Is(err, ctx.Err())
}

func asFault(err error) *sdk.Fault {
	if fault, ok := errors.AsType[*sdk.Fault](err); ok {
		return fault
	}
	return &sdk.Fault{Kind: sdk.FaultError, Message: OneLine(err.Error())}
}

// OneLine makes a plugin's text fit for a decision or a log: it cuts the text short, and turns control characters into spaces.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text[:min(len(text), abi.MaxText)])
}
