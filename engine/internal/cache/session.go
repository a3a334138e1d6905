package cache

import (
	"math"

	"github.com/berth-scheduler/berth/engine/internal/buffer"
	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/sdk"
)

// A Session is one cycle's use of a cache. It may be begun again, and keeps its buffers.
type Session struct {
	Settings
	request Request

	shapeKnown, shapeRepeats bool
	shape                    []byte
	names                    []string

	values  []float64 // floats, so that scores need no further pass
	fresh   []uint64
	missing []int
	subset  []uint32
}

// Settings say which cache a session uses, and how.
type Settings struct {
	Cache *Cache
	View  *table.View
	// MaxBytes bounds the whole cache. With 0, nothing is cached.
	MaxBytes int64
	// MetricsExpire is set if a metric can go missing with age alone.
	MetricsExpire bool
}

// Begin starts the session afresh for a request.
func (s *Session) Begin(settings Settings, r Request) {
	s.Settings, s.request, s.shapeKnown = settings, r, false
}

// End lets go of the cache and the request.
func (s *Session) End() { s.Cache, s.request = nil, Request{} }

// Entry returns the place for a user's results on a batch of rows, or nil if they are not worth keeping.
// AllRows is the number of rows in the view.
func (s *Session) Entry(user *User, rows, allRows int) *Entry {
	if s.MaxBytes == 0 || !user.worthCaching(rows, allRows) || user.paused() || !s.worthKeeping(false) {
		return nil
	}
	if e := s.Cache.find(user, s.shape, int64(8*allRows+len(s.shape)+overhead), s.MaxBytes); e != nil && !e.useless.Load() {
		return e
	}
	return nil
}

// overhead is the bytes of an entry besides its shape and its rows.
const overhead = 256

// worthKeeping reports whether the shape is small enough, and has come before or is sure to come again.
func (s *Session) worthKeeping(willRepeat bool) bool {
	if !s.shapeKnown {
		s.shape, s.shapeKnown = s.appendShape(s.shape[:0]), true
		s.shapeRepeats = s.Cache.seenBefore(s.shape)
	}
	return (s.shapeRepeats || willRepeat) && len(s.shape) <= maxShapeBytes
}

// An Ask calls the plugin about some rows. CheckOnly is set if the call is a spot check.
type Ask func(rows []uint32, checkOnly bool) (Answer, error)

// An Answer tells how a call went.
type Answer struct {
	// One of these is set if the plugin answered.
	Scores   []float64
	Verdicts *sdk.Verdicts
	// Skipped means that the plugin failed or is resting, so it may well answer next time.
	Skipped bool
	// Read is what the call read of the candidates. The cache goes by this, and not by what the plugin declares.
	Read table.Changes
	// ReadMore means that it also read something that is neither in the request's shape nor a fact of the candidate itself.
	ReadMore bool
	// ReadDetails means that it read more of the request than its spec, and ReadCount that it read the count. The cache only passes these on.
	ReadDetails, ReadCount bool
}

// An Outcome tells how a use of the cache went.
type Outcome struct {
	// Served is false if the caller has to ask the plugin about the whole batch itself.
	Served bool
	// Read is what the results depend on.
	Read                   table.Changes
	ReadDetails, ReadCount bool
	// Impurity, if not empty, is evidence that the plugin is not pure.
	Impurity string
}

// Scores serves a scorer's raw scores for the rows. It asks only about those that are not known.
// The scores may be changed, and are valid until the session is next used.
func (s *Session) Scores(e *Entry, rows []uint32, ask Ask) ([]float64, Outcome, error) {
	outcome, err := s.serve(e, rows, ask)
	return s.values, outcome, err
}

// Verdicts is like [Session.Scores] for a filter.
func (s *Session) Verdicts(e *Entry, rows []uint32, ask Ask, into *sdk.Verdicts) (Outcome, error) {
	outcome, err := s.serve(e, rows, ask)
	if outcome.Served {
		e.decodeVerdicts(s.values, into)
	}
	return outcome, err
}

// serve leaves a value for each row in s.values.
func (s *Session) serve(e *Entry, rows []uint32, ask Ask) (outcome Outcome, err error) {
	var began table.Position
	s.values = buffer.Resized(s.values, len(rows))
	s.missing, began, outcome.Read = e.recall(s.View, rows, s.values, s.missing[:0], s.MetricsExpire)
	e.user.NoteUse(2*len(s.missing) <= len(rows))

	if len(s.missing) > 0 {
		s.subset = s.subset[:0]
		for _, i := range s.missing {
			s.subset = append(s.subset, rows[i])
		}
		answer, usable, err := s.askFresh(e, s.subset, ask, false)
		if !usable {
			e.useless.Store(!answer.Skipped && err == nil)
			return Outcome{}, err
		}
		if answer.ReadDetails {
			e.readDetails.Store(true)
		}
		if answer.ReadCount {
			e.readCount.Store(true)
		}
		e.remember(began, s.subset, s.fresh, answer.Read)
		for k, i := range s.missing {
			s.values[i] = math.Float64frombits(s.fresh[k])
		}
		outcome.Read = outcome.Read.With(answer.Read)
	}

	outcome.Served, outcome.ReadDetails, outcome.ReadCount = true, e.readDetails.Load(), e.readCount.Load()
	if len(s.missing) < len(rows) && e.user.DueForCheck(len(rows)) {
		outcome.Served, outcome.Impurity, err = s.spotCheck(e, rows, began, ask)
	}
	return outcome, err
}

// askFresh asks the plugin. If the answer is one that can be cached, it leaves a value for each row in s.fresh.
func (s *Session) askFresh(e *Entry, rows []uint32, ask Ask, checkOnly bool) (answer Answer, usable bool, err error) {
	answer, err = ask(rows, checkOnly)
	s.fresh = buffer.Resized(s.fresh, len(rows))
	switch {
	case err != nil || answer.ReadMore:
		return answer, false, err
	case answer.Verdicts != nil:
		return answer, e.encodeVerdicts(answer.Verdicts, s.fresh), nil
	}
	for i, score := range answer.Scores {
		s.fresh[i] = math.Float64bits(score)
	}
	return answer, answer.Scores != nil, nil
}
