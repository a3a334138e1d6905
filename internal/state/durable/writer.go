package durable

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/queue"
)

// retryEvery is how often a store that failed is tried, if no change comes to do so.
const retryEvery = time.Second

var errTakenBack = errors.New("the store did not confirm the write, so it was taken back")

// Start begins to write the changes, and lets the leases and the queue run again.
func (j *Journal) Start() {
	j.resume()
	j.running.Go(j.run)
}

func (j *Journal) resume() {
	j.engine.ResumeLeases()
	j.queue.Resume()
}

// Close writes what is left, pauses the leases, and closes the queue. Later commits are refused.
func (j *Journal) Close() {
	j.changing.Lock()
	j.closed = true
	j.changing.Unlock()
	j.queue.Sync()
	close(j.stop)
	j.running.Wait()
	j.engine.PauseLeases()
	j.queue.Close()
}

func (j *Journal) run() {
	retry := time.NewTicker(retryEvery)
	defer retry.Stop()
	for {
		select {
		case <-j.wake:
			j.writeNext()
		case <-retry.C:
			if j.Failing() && j.resolveDoubt() {
				j.probe()
			}
		case <-j.stop:
			j.writeNext()
			if j.owed != nil {
				_ = j.write(newChangeSet()) // it reports its own failure
			}
			return
		}
	}
}

// probe writes enough to need room, as an empty commit succeeds on a full disk.
func (j *Journal) probe() {
	const key, size = "\xffprobe", 256 << 10 // no candidate has that id
	for _, value := range []*string{new(strings.Repeat("x", size)), nil} {
		j.noteSeed(key, value)
		j.writeNext()
		if j.Failing() {
			return
		}
	}
}

func (j *Journal) noteSeed(id string, digest *string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.open().Seeds[id] = digest
}

// take makes the next change set, if there is one, the one being written.
func (j *Journal) take() *changeSet {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.writing, j.next = j.next, nil
	j.begun++
	return j.writing
}

// clearWriting notes that no write is under way.
func (j *Journal) clearWriting() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.writing = nil
}

// confirm notes that the change set that was being written is stored.
func (j *Journal) confirm() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.queue.Confirm(max(j.writing.lastStep, j.owedStep))
	j.writing, j.stored = nil, j.begun
}

func (j *Journal) writeNext() {
	b := j.take()
	if b == nil {
		return
	}
	if err := j.write(b); err != nil {
		j.takeBack(b, err)
		return
	}
	j.confirm()
	if j.failing.Swap(false) {
		j.resume()
	}
	close(b.done)
}

// write stores a change set, together with what is owed.
func (j *Journal) write(b *changeSet) error {
	if j.owed != nil {
		b = merged(j.owed, b)
	}
	began := time.Now()
	err := j.store.Write(b.Records)
	if !j.shared || b.Len() > 0 { // an empty write to a shared store is only a question
		j.written(Write{len(b.Candidates) + len(b.Reservations) + len(b.Requests), time.Since(began), err})
	}
	if errors.Is(err, store.ErrInDoubt) {
		j.inDoubt.Store(true)
	} else if err == nil {
		j.owed = nil
		j.inDoubt.Store(false)
	}
	return err
}

// takeBack undoes a change set, and the changes made since, which may rest on it. It
// reads nothing from the store, which has just failed.
func (j *Journal) takeBack(failed *changeSet, err error) {
	j.failing.Store(true)
	j.engine.PauseLeases() // no holder can renew now
	j.changing.Lock()
	defer j.changing.Unlock()
	undone, reverts := []*changeSet{failed}, newChangeSet()
	// The queue is locked while it calls the function, so no step comes between those that are undone and their reversal.
	j.queue.Revert(failedWrite{failed}, func(number uint64, reversal queue.Step) {
		if later := j.take(); later != nil {
			undone = append(undone, later)
		}
		j.clearWriting()
		reverts.note(&reversal)
		j.owedStep = number
	})
	touched := merged(slices.Concat([]*changeSet{j.owed}, undone, []*changeSet{reverts})...)

	if j.inDoubt.Load() {
		// The store may hold any of these records as they were, so all are written again.
		j.owed = touched
		clear(j.owed.Seeds) // only the probe writes one, and it does no harm
		if j.resolveDoubt() {
			err = errTakenBack
		}
	} else {
		// A restart would bring back a lease whose end is not stored, though its room may be given away.
		j.owed = touched.onlyExpired()
	}
	for _, b := range undone {
		b.err = err
		close(b.done)
	}
}

// resolveDoubt reports whether the store is known to hold no change that was taken back.
func (j *Journal) resolveDoubt() bool {
	return !j.inDoubt.Load() || j.write(newChangeSet()) == nil
}
