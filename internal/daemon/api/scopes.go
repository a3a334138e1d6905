package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

// This file decides what a call's token may do. docs/tokens.md has the rules.
//
// A route's scope is checked before its body is read. A route of the scope submit also checks
// the request's queue, and does so inside its commit. The journal lets one call at a time commit
// under an id, so no request of another queue can take the id between the check and the change.

// The scopes that a route may need. One that gives none is refused for everybody.
const (
	forAnyone     berth.Scope = "anyone" // needs no token
	forRead                   = berth.ScopeRead
	forSubmit                 = berth.ScopeSubmit
	forCandidates             = berth.ScopeCandidates
	forAdmin                  = berth.ScopeAdmin
)

var errRevoked = refuse(http.StatusUnauthorized, "the token was revoked or replaced during the call; call again with a valid one")

// admit lets a call in, and gives it its token.
func (s *server) admit(r route, c *call) (err error) {
	switch r.scope {
	case "":
		return fmt.Errorf("the route %s has no scope, so nobody may call it; this is a bug in Berth", r.pattern)
	case forAnyone:
		return nil
	}
	if c.token, err = s.Access.Identify(c.Request); err != nil {
		return err
	}
	return s.log.refusal(*c, c.token.CheckScope(r.scope, r.pattern))
}

// endWhenRevoked makes a call's context end with its token. It is for calls that may last long.
func (c *call) endWhenRevoked() (stop func()) {
	ctx, cancel := context.WithCancelCause(c.Context())
	unregister := c.token.OnRevoked(func() { cancel(errRevoked) })
	c.Request = c.WithContext(ctx)
	return func() {
		unregister()
		cancel(nil)
	}
}

// revoked returns an error if [call.endWhenRevoked] has ended the call.
func (c call) revoked() error {
	if cause := context.Cause(c.Context()); errors.Is(cause, errRevoked) {
		return cause
	}
	return nil
}

func queueOf(r *berth.Request) string { return cmp.Or(r.Queue, engine.DefaultQueue) }

// checkQueue returns an error unless the call may make or end a request in a queue.
func (s *server) checkQueue(c call, queue, id string) error {
	return s.log.refusal(c, c.token.CheckQueue(queue, id))
}

// checkIDIsFree keeps a reservation from taking the id of another request that may have to wait. That request would be withdrawn.
// It is for use inside [server.commit].
func (s *server) checkIDIsFree(c call, r *berth.Request) error {
	if s.Queue.IsWaiting(r.ID) {
		return refuse(http.StatusConflict, "a request waits under the id %.100q; cancel it, or use another id", r.ID)
	}
	if c.token.IsAdmin() {
		return nil
	}
	// A request that has room now may lose it during the decision.
	if queue, found := s.Queue.QueueOf(r.ID); found && queue != queueOf(r) {
		return refuse(http.StatusConflict, "a request of the queue %.100q has the id %.100q; use another id", queue, r.ID)
	}
	return nil
}

// commitOwn is [server.commit] for a change to the reservation that the call's path names.
func (s *server) commitOwn(c call, change func() error) error {
	id := c.PathValue("id")
	return s.commit(id, func() error {
		if c.token.IsAdmin() {
			return change()
		}
		// The queue is asked, and not the engine, because a request that waits may get its reservation at any moment.
		queue, found := s.Queue.QueueOf(id)
		if !found {
			return fmt.Errorf("%w: request %.100q holds no reservation; it may have been released or have expired", berth.ErrNotFound, id)
		}
		if err := s.checkQueue(c, queue, id); err != nil {
			return err
		}
		return change()
	})
}

// commitOwnQueued is commitOwn for a call of the queue, such as [berth.Queue.Cancel].
func (s *server) commitOwnQueued(c call, change func(ctx context.Context, id string) error) error {
	id := c.PathValue("id")
	return s.Journal.CommitQueued(id, func() error {
		if !c.token.IsAdmin() {
			// A failed write may be taken back during this commit, and bring back an earlier request of the same id.
			queue, err := s.Queue.StoredQueueOf(c.Context(), id)
			if err != nil {
				return err
			}
			if err := s.checkQueue(c, queue, id); err != nil {
				return err
			}
		}
		return change(c.Context(), id)
	})
}
