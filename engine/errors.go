package engine

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/berth-scheduler/berth/abi"
)

// The kinds of error, for [errors.Is]. A plugin's failure is an [*sdk.Fault],
// for [errors.As], and a cancelled decision gives its context's error.
var (
	// ErrInvalid means that a request, a candidate or a reservation is at fault.
	ErrInvalid = errors.New("invalid")
	// ErrConflict means that another request holds a reservation under the id.
	ErrConflict = errors.New("conflict")
	// ErrNotFound means that there is no such candidate or reservation.
	ErrNotFound = errors.New("not found")
	// ErrClosed means that the engine, or a plugin, has been closed.
	ErrClosed = errors.New("the scheduler is closed")
)

type kindError struct {
	kind    error
	message string
}

func (e *kindError) Error() string { return e.message }
func (e *kindError) Unwrap() error { return e.kind }

func failure(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Sprintf(format, args...)}
}

func noCandidate(id string) error { return failure(ErrNotFound, "there is no candidate %.100q", id) }

func noReservation(id string) error {
	return failure(ErrNotFound, "request %.100q holds no reservation; it may have been released or have expired", id)
}

// A refusal ends a cycle with the status unschedulable.
type refusal string

func (r refusal) Error() string { return string(r) }

var errLostRace = errors.New("a chosen candidate changed during the cycle")

// oneLine makes a plugin's text fit for a decision.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text[:min(len(text), abi.MaxText)])
}
