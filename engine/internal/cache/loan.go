package cache

import "runtime"

// A Loan is a value that the cache keeps for a shape, and lends to one cycle at a time.
// The borrower needs no lock for it, and so may change it while plugins run.
type Loan[T any] struct {
	Value *T // nil if there is no loan
	from  *Entry
}

// Borrow lends what a user keeps for the session's shape, unless nothing is worth keeping. A user must always ask for the same type.
//
// If all that are kept are out on loan, it makes another, up to one for each core. Each counts as so many bytes.
func Borrow[T any](s *Session, user *User, bytes int) (loan Loan[T]) {
	const manyRounds = 4 // a gang repeats its own shape
	if s.MaxBytes == 0 || user.paused() || !s.worthKeeping(s.request.Count >= manyRounds) {
		return loan
	}
	size := int64(bytes + len(s.shape) + overhead)
	e := s.Cache.find(user, s.shape, size, s.MaxBytes)
	if e == nil {
		return loan
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if last := len(e.idle) - 1; last >= 0 { // the one that was used last has the least to catch up on
		loan.Value, _ = e.idle[last].(*T)
		e.idle = e.idle[:last]
	} else if copies := e.copies.Load() + 1; copies <= int64(runtime.GOMAXPROCS(0)) && copies*size <= s.MaxBytes {
		loan.Value = new(T)
		e.copies.Store(copies)
	}
	loan.from = e
	return loan
}

// End gives the value back.
func (l Loan[T]) End() {
	l.from.mu.Lock()
	defer l.from.mu.Unlock()
	l.from.idle = append(l.from.idle, l.Value)
}
