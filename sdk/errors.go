package sdk

import (
	"errors"
	"fmt"

	"github.com/berth-scheduler/berth/abi"
)

// ErrAbstain is what a hook returns when it has no opinion on the request. A
// scorer that abstains takes no part in the total, a filter passes every
// candidate, and a picker gives way to the highest total.
var ErrAbstain error = &statusError{abi.StatusAbstain, "abstained"}

// Refuse is what a picker or an allocator returns when nothing can be placed.
// The message is the reason that the decision gives.
func Refuse(format string, args ...any) error {
	return &statusError{abi.StatusRefuse, fmt.Sprintf(format, args...)}
}

// BadRequest is what a hook returns when the request is at fault. The decision
// is then an error, and the plugin's health is untouched.
func BadRequest(format string, args ...any) error {
	return &statusError{abi.StatusBadRequest, fmt.Sprintf(format, args...)}
}

type statusError struct {
	status  abi.Status
	message string
}

func (e *statusError) Error() string { return e.message }

// StatusOf tells a host what a hook meant by its error.
func StatusOf(err error) abi.Status {
	if err == nil {
		return abi.StatusOK
	}
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.status
	}
	return abi.StatusFailed
}

// A FaultKind is a way in which a plugin can fail.
type FaultKind string

// The kinds of fault.
const (
	FaultTrap       FaultKind = "trap" // a panic too
	FaultDeadline   FaultKind = "deadline"
	FaultMemory     FaultKind = "memory"
	FaultStack      FaultKind = "stack"
	FaultExit       FaultKind = "exit"
	FaultMalformed  FaultKind = "malformed"    // a result or a call that breaks the ABI
	FaultError      FaultKind = "error"        // the hook returned an error of its own
	FaultOutOfRange FaultKind = "out_of_range" // a score, where that is configured as an error
)

// A Fault is a plugin's failure as a host reports it. A hook that returns one
// ends its instance.
type Fault struct {
	Kind    FaultKind
	Message string // one line
	Stack   string // the plugin's call stack, if known
	// Logged means that the sandbox has already written the fault to its log.
	Logged bool
}

func (f *Fault) Error() string { return f.Message }
