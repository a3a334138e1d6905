package replica

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/daemon/api"
	"github.com/berth-scheduler/berth/internal/guard"
	"github.com/berth-scheduler/berth/internal/state/etcd"
	"github.com/berth-scheduler/berth/internal/state/store"
)

// finishWithin is how long the calls under way get when the leader hands over. No replica serves meanwhile.
const finishWithin = time.Second

// A term is the time in which this replica leads.
type term struct {
	state api.State
	// lasts ends when the calls under way are to be given up.
	lasts context.Context
	calls sync.WaitGroup
}

// lead serves until the replica resigns or loses its place. It returns why it lost that.
func (r *Replica) lead(membership *etcd.Membership, victory etcd.Victory) error {
	began := time.Now()
	stored, err := victory.Begin(r.running, r.link.tail, r.logger)
	if err != nil {
		return err
	}
	defer stored.Close()
	journal, stop, err := r.options.TakeOver(r.link.copy.copy, stored, r.link.tail.Events())
	if err != nil {
		return fmt.Errorf("taking over: %w", err)
	}
	lasts, giveUpCalls := context.WithCancel(context.Background())
	serving, endWaits := context.WithCancel(lasts)
	t := &term{state: api.State{Journal: journal, Queue: journal.Queue(), Store: stored, Serving: serving}, lasts: lasts}
	r.terms.Add(1)
	r.routes.setTerm(t)
	r.logger.Info("this replica leads", "took", time.Since(began).Round(time.Millisecond).String())

	err = r.awaitEnd(membership, stored)
	r.routes.setTerm(nil)
	endWaits()
	if err == nil {
		t.awaitCalls()
	}
	giveUpCalls()
	if stopErr := stop(); stopErr != nil {
		r.logger.Warn("a part of the leader did not stop cleanly", "error", stopErr)
	}
	r.logger.Info("this replica no longer leads")
	return err
}

// awaitEnd returns nil if the replica resigns.
func (r *Replica) awaitEnd(membership *etcd.Membership, stored *etcd.Term) error {
	for {
		now := r.routes.now()
		// A leader that gets no calls makes no write that would tell it. The roster may be old, so etcd is asked.
		if now.withoutEtcd == "" && (now.leader == nil || now.leader.id != membership.ID()) {
			if err := stored.Write(store.NewRecords()); err != nil {
				return context.Cause(stored.Lasts())
			}
		}
		select {
		case <-now.changed:
		case <-r.running.Done():
			return nil
		case <-membership.Ended():
			return etcd.ErrLeaseEnded
		case <-stored.Lasts().Done():
			return context.Cause(stored.Lasts())
		}
	}
}

func (t *term) awaitCalls() {
	finished := make(chan struct{})
	go func() {
		t.calls.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-time.After(finishWithin):
	}
}

// serve answers a call that [routes.enter] has counted.
func (t *term) serve(c api.LeaderCall) error {
	defer t.calls.Done()
	ctx, cancel := context.WithCancel(c.Request.Context())
	defer cancel()
	defer context.AfterFunc(t.lasts, cancel)()
	err := c.Answer(c.Request.WithContext(ctx), t.state)
	switch {
	case t.lasts.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, berth.ErrClosed)):
		return unavailable("this replica stopped leading during the call; " + inDoubt)
	case isPassing(err):
		return unavailable(err.Error())
	}
	return err
}

const inDoubt = "it is in doubt whether it changed anything, so send the same call again"

func unavailable(reason string) error {
	return &guard.Refusal{Status: http.StatusServiceUnavailable, Reason: reason}
}
