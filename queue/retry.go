package queue

import (
	"cmp"
	"errors"
	"time"
)

// This file takes a shape out of its line for a while, so that it cannot hold up the others.

const restAfterLongSearch = 10 * time.Second

var errResting = errors.New("it rests")

// fail sets aside a shape whose decision ended in an error. The wait doubles with each error in a row.
func (m *Machine) fail(s *shape, err error) {
	const firstWait, mostDoublings = time.Second, 8
	m.reindex(s, func() {
		s.failure, s.reason, s.retryAt = err, err.Error(), m.now.Add(firstWait<<min(s.failures, mostDoublings))
		s.failures++
	})
}

// mustRest reports whether a change has come too soon after a shape's long search. A pass without a change
// sets nothing aside, or two shapes would wake each other for ever.
func (p *pass) mustRest(s *shape) bool { return p.changes.reasons != 0 && p.now.Before(s.restsUntil) }

func (m *Machine) rest(s *shape) {
	m.reindex(s, func() { s.failure, s.retryAt = errResting, s.restsUntil })
}

func (m *Machine) retry(s *shape) {
	m.reindex(s, func() { s.failure, s.wakesOn = nil, wakeAlways })
	m.wake.due = true
}

func soonestRetryFirst(a, b *shape) int {
	return cmp.Or(a.retryAt.Compare(b.retryAt), cmp.Compare(a.head().Turn, b.head().Turn))
}

func (m *Machine) nextToRetry() *shape {
	for s := range m.failing.All() {
		return s
	}
	return nil
}
