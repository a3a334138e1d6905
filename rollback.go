package berth

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// A Rollback tells why a scheduler runs an earlier policy than its configuration asks for.
type Rollback struct {
	Time      time.Time `json:"time"`
	Automatic bool      `json:"automatic"`
	Cause     string    `json:"cause"`
	// Both are as [Scheduler.Version] gives them.
	From string `json:"from"`
	To   string `json:"to"`
	// Changes has a line for people about each profile that the rollback has changed. It must not be changed.
	Changes []string `json:"changes"`
}

// WithAutomaticRollbackHandler has a function called after each rollback that [RollbackConfig] has caused. It must not close the scheduler.
func WithAutomaticRollbackHandler(handle func(Rollback)) Option {
	return func(o *options) { o.rolledBack = handle }
}

// RolledBack returns the rollback that is in force, if one is.
func (s *Scheduler) RolledBack() (r Rollback, inForce bool) {
	if current := s.running.Load().withdrawn; current != nil {
		return current.Rollback, true
	}
	return r, false
}

// RollBack goes back to the last good policy. That is the one before the latest change, unless one of its own new plugins had failed.
// It reads no file and compiles nothing. Queues, quotas and all other settings stay as they are.
//
// The rollback stays in force until a reload brings a change to each profile that it has rolled back, or until [Scheduler.UndoRollback].
// Calling it again meanwhile changes nothing. It is kept in memory only.
//
// If from is not empty, it is the [Scheduler.Version] to go back from. The error is [ErrConflict] if another one runs, or if there is none to go back to.
func (s *Scheduler) RollBack(ctx context.Context, from string) (Rollback, error) {
	from = cmp.Or(from, s.running.Load().askedID()) // a reload that is under way may bring a fix, which must not be rolled back unseen
	s.changing.Lock()
	defer s.changing.Unlock()
	running := s.running.Load()
	target := cmp.Or(s.history.beforeFailures(s.now(), running.config.Rollback), s.history.lastGood)
	switch {
	case s.open.Err() != nil:
		return Rollback{}, ErrClosed
	case from != running.askedID():
		return Rollback{}, kindError{ErrConflict, fmt.Sprintf("the version %s runs here, and not %.20q, so nothing was rolled back", running.id, from)}
	case running.withdrawn != nil:
		return running.withdrawn.Rollback, nil
	case target == nil:
		return Rollback{}, kindError{ErrConflict, "no other good version has run since the start; put the earlier files back instead"}
	}
	return s.rollBackTo(ctx, target, "an operator asked for it", nil)
}

// askedID is the id of the version that the configuration asks for.
func (v *version) askedID() string {
	if v.withdrawn != nil {
		return v.withdrawn.From
	}
	return v.id
}

// A kindError is an error of one of the exported kinds, with a text of its own.
type kindError struct {
	kind error
	text string
}

func (e kindError) Error() string { return e.text }
func (e kindError) Unwrap() error { return e.kind }

// rollBackTo has a culprit if the rollback is automatic.
func (s *Scheduler) rollBackTo(ctx context.Context, target *version, cause string, culprit *newcomer) (Rollback, error) {
	running := s.running.Load()
	config := withPolicyOf(running.config, target.config)
	if culprit != nil {
		endCanariesOf(culprit.plugin, config.Profiles, target.plugins)
	}
	next, err := s.loadVersion(ctx, config, slices.Concat(target.plugins, running.plugins))
	if err != nil {
		return Rollback{}, err
	}
	if next.id == running.id {
		return Rollback{}, kindError{ErrConflict, "the latest change has only added profiles, and a rollback keeps those; remove them from the configuration instead"}
	}
	next.withdrawn = newWithdrawal(Rollback{Time: s.now().UTC(), Automatic: culprit != nil, Cause: cause}, running, next, culprit)
	r := next.withdrawn.Rollback
	// The history begins afresh, so that requests on which every version fails cannot drive the scheduler further back.
	if err := s.activate(ctx, next, history{}); err != nil {
		return Rollback{}, err
	}
	s.options.logger.Error("ROLLED BACK to the last good plugins; correct the files before a restart, which would load them again",
		"automatic", r.Automatic, "cause", r.Cause, "from", r.From, "to", r.To, "changes", r.Changes)
	return r, nil
}

// UndoRollback ends a rollback. It loads the configuration that was last accepted again, as [Scheduler.Reconfigure] does.
// The error is [ErrNotFound] if no rollback is in force.
func (s *Scheduler) UndoRollback(ctx context.Context) (Reloaded, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.running.Load().withdrawn == nil {
		return Reloaded{}, kindError{ErrNotFound, "no rollback is in force, so there is none to undo"}
	}
	return s.reconfigure(ctx, s.asked, endRollback)
}

// signalFaults returns an observer that also wakes [Scheduler.watchFaults].
func (s *Scheduler) signalFaults(observer Observer) Observer {
	faulted := observer.Faulted
	observer.Faulted = func(e engine.FaultEvent) {
		faulted(e)
		select {
		case s.faulted <- struct{}{}:
		default:
		}
	}
	return observer
}

// watchFaults has a goroutine of its own, because a rollback waits for the cycles under way, and so cannot be made from one.
func (s *Scheduler) watchFaults() {
	for {
		select {
		case <-s.open.Done():
			return
		case <-s.faulted:
		}
		if r, done := s.rollBackIfFailing(); done && s.options.rolledBack != nil {
			s.options.rolledBack(r)
		}
	}
}

func (s *Scheduler) rollBackIfFailing() (r Rollback, done bool) {
	s.changing.Lock()
	defer s.changing.Unlock()
	rules := s.running.Load().config.Rollback
	n := s.history.keepsFailing(s.now(), rules)
	if !rules.Automatic || n == nil || s.open.Err() != nil {
		return r, false
	}
	cause := fmt.Sprintf("the new plugin %s/%s has failed %d times; its last fault: %s", n.loaded.profile, n.loaded.entry.Name, n.faults(), n.loaded.pool.Health().LastFault)
	r, err := s.rollBackTo(s.open, n.fallback, cause, n)
	if err != nil && s.open.Err() == nil {
		s.options.logger.Error("a new plugin keeps failing, but the rollback has failed too, and will be tried again", "cause", cause, "error", err)
		n.faultsBefore += n.faults()
	}
	return r, err == nil
}
