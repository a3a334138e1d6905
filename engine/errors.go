package engine

import (
	"errors"
	"fmt"

	"github.com/berth-scheduler/berth/engine/internal/pool"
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
	// ErrClosed means that the engine, a plugin or a watcher has been closed.
	ErrClosed = pool.ErrClosed
	// ErrNoRoom means that an [Exchange] would put work on a candidate that is cordoned or too full, or would pass the limit of a queue.
	ErrNoRoom = errors.New("no room")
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

var errLostRace = errors.New("a chosen candidate changed during the cycle")

func conflict(request string) error {
	return failure(ErrConflict, "a different request holds a reservation under the id %.100q; release it, or use another id", request)
}
