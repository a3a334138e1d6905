package berth

import (
	"github.com/berth-scheduler/berth/queue"
)

// A Standby is a queue in waiting, for a program that runs as several replicas. It follows the stored state of
// another scheduler's queue, so that it can take over at once. It follows its own scheduler's reloads too. It is safe for concurrent use.
//
// Pause the scheduler's leases, and keep its candidates and reservations as they are stored. Make no other change to it.
type Standby struct {
	scheduler *Scheduler
	standby   *queue.Standby
}

// OpenStandby begins with the stored records of the requests, by id. It ends any earlier
// standby, whose methods then return [ErrClosed]. The error is [ErrConflict] if a queue is open.
func (s *Scheduler) OpenStandby(records map[string]*queue.Record) (_ *Standby, err error) {
	s.queueing.Lock()
	defer s.queueing.Unlock()
	s.closeStandby()
	if err := s.checkNoQueue(); err != nil {
		return nil, err
	}
	b := &Standby{scheduler: s}
	if b.standby, err = queue.NewStandby(s.engine, s.now(), s.queueRules, records); err != nil {
		return nil, err
	}
	s.standby = b
	return b, nil
}

func (s *Scheduler) closeStandby() {
	if s.standby != nil {
		s.standby.standby.Close()
		s.standby = nil
	}
}

func (b *Standby) locked(use func() error) error {
	b.scheduler.queueing.Lock()
	defer b.scheduler.queueing.Unlock()
	if b.scheduler.standby != b {
		return ErrClosed
	}
	return use()
}

// Update takes in the records of one or more steps. First make the steps' changes to the candidates and reservations.
func (b *Standby) Update(records map[string]*queue.Record) error {
	return b.locked(func() error { b.standby.Update(records); return nil })
}

// Check returns why the standby could not take over now, if it could not.
func (b *Standby) Check() error { return b.locked(b.standby.Check) }

// TakeOver turns the standby into the scheduler's queue, as [Scheduler.OpenQueue] would make that. Of the options' Saved, it uses only Seq.
func (b *Standby) TakeOver(o QueueOptions) (q *Queue, err error) {
	err = b.locked(func() error {
		s := b.scheduler
		if q, err = s.startQueue(o, func(options queue.Options) (*queue.Machine, error) { return b.standby.TakeOver(s.now(), options) }); err == nil {
			s.standby, s.hasMachine = nil, true
		}
		return err
	})
	return q, err
}
