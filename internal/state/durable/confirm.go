package durable

import "errors"

// This file keeps a replica from answering out of a memory that is no longer the truth. It may have been
// paused for a minute, while another replica took over. A shared store refuses its writes from then on. So an
// answer is right if a write that began after the call began has succeeded.

// ErrUnconfirmed is the error of a call whose answer might have been out of date.
var ErrUnconfirmed = errors.New("this replica could not confirm that it still leads; try again")

// ConfirmRead is for a call that has read the scheduler without a commit. With a shared store, it returns once
// all that the call can have seen is stored, and the store was still this daemon's. Otherwise it returns at once.
func (j *Journal) ConfirmRead() error {
	if !j.shared {
		return nil
	}
	j.queue.Sync()
	if b := j.nextWrite(); b != nil {
		<-b.done
		if b.err == nil {
			return nil
		}
	}
	return ErrUnconfirmed
}

func (j *Journal) writesBegun() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.begun
}

// confirmAfter is [Journal.ConfirmRead] for a commit, which has already waited for the changes that it saw.
// It is given the number of writes that had begun before the call. A commit that changed something has had a later one.
func (j *Journal) confirmAfter(earlier uint64) error {
	j.mu.Lock()
	confirmed := !j.shared || j.stored > earlier
	j.mu.Unlock()
	if confirmed {
		return nil
	}
	return j.ConfirmRead()
}

// nextWrite returns a change set whose write has yet to begin. It returns nil if the journal is closed or failing.
func (j *Journal) nextWrite() *changeSet {
	j.changing.RLock()
	defer j.changing.RUnlock()
	// After a failure, what the call saw may already have been taken back.
	if j.closed || j.Failing() {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.open()
}
