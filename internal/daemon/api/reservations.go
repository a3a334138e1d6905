package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/input"
)

func (c call) flag(name string) (bool, error) {
	if !c.query.Has(name) {
		return false, nil
	}
	value, err := strconv.ParseBool(c.query.Get(name))
	if err != nil {
		return false, refuse(http.StatusBadRequest, "%s is %.20q; want true or false", name, c.query.Get(name))
	}
	return value, nil
}

func (s *server) schedule(c call) error {
	explain, explainErr := c.flag("explain")
	dryRun, dryRunErr := c.flag("dry_run")
	request, err := input.ParseRequest(c.body)
	if err := cmp.Or(explainErr, dryRunErr, err); err != nil {
		return invalid(err)
	}
	c.change.kind = none // until room is reserved
	if err := s.checkQueue(c, queueOf(&request), request.ID); err != nil {
		return err
	}
	if s.Journal == nil { // the answer would be wrong until the whole cluster has been read
		if err := s.Ready(); err != nil {
			return refuse(http.StatusServiceUnavailable, "%v", err)
		}
	}
	lane := cmp.Or(request.Profile, engine.DefaultProfile)
	if err := s.lanes.Enter(lane); err != nil {
		return err
	}
	defer s.lanes.Leave(lane)

	ctx, cancel := context.WithTimeout(c.Context(), s.Settings.DecisionTimeout)
	defer cancel()
	options := make([]engine.Option, 0, 2)
	if explain {
		options = append(options, berth.Explain())
	}
	var d berth.Decision
	if dryRun {
		d, err = s.Scheduler.Schedule(ctx, request, append(options, berth.DryRun())...)
		if s.Journal != nil { // a dry run commits nothing
			c.confirm = s.Journal.ConfirmRead
		}
	} else {
		err = s.commit(request.ID, func() (err error) {
			if err := s.checkIDIsFree(c, &request); err != nil {
				return err
			}
			d, err = s.Scheduler.Schedule(ctx, request, options...)
			if d.Status == engine.StatusPlaced {
				*c.change = change{kind: traffic, id: request.ID}
			}
			return err
		})
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return refuse(http.StatusServiceUnavailable, "no decision within %v, which is decision_timeout; nothing was reserved", s.Settings.DecisionTimeout)
	}
	if err != nil {
		return err
	}
	return reply(c, d)
}

// A reservation is the JSON form of one. Its "request" is an id, as in a decision, and the request's fields are beside it.
type reservation struct {
	RequestID string `json:"request"`
	berth.Request
	Placements []berth.Placement `json:"placements"`
	Expires    time.Time         `json:"expires,omitzero"`
	RenewedFor berth.Duration    `json:"renewed_for,omitzero"`
	Outside    bool              `json:"outside,omitempty"`
}

func shown(r berth.Reservation) reservation {
	return reservation{r.Request.ID, r.Request, r.Placements, r.Expires, r.RenewedFor, r.Outside}
}

func (s *server) listReservations(c call) error {
	if c.query.Has("candidate") && c.query.Get("candidate") == "" {
		return refuse(http.StatusBadRequest, "candidate is empty; give an id, or leave it out for all reservations")
	}
	return replyWithPage(c, func(page berth.Page) []reservation {
		items := []reservation{}
		for _, r := range s.Scheduler.Reservations(c.query.Get("candidate"), page) {
			items = append(items, shown(r))
		}
		return items
	}, func(r reservation) string { return r.RequestID })
}

func (s *server) getReservation(c call) error {
	r, err := s.Scheduler.Reservation(c.PathValue("id"))
	if err != nil {
		return err
	}
	return reply(c, shown(r))
}

func (s *server) release(c call) error {
	id := c.PathValue("id")
	c.change.kind = traffic
	ifPreempted, err := c.flag("if_preempted")
	switch {
	case err != nil:
	case ifPreempted && s.Journal != nil:
		err = s.commitOwnQueued(c, s.Queue.Yield)
	default:
		err = s.commitOwn(c, func() error { return s.Scheduler.Release(id) })
	}
	if errors.Is(err, berth.ErrNotFound) && s.Queue.IsWaiting(id) {
		return refuse(http.StatusNotFound, "the request %.100q is waiting, so it has no reservation; DELETE /v1/requests/{id} withdraws it", id)
	}
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

type renewal struct {
	TTL berth.Duration `json:"ttl"`
}

func (s *server) renew(c call) (err error) {
	var asked renewal
	if len(bytes.TrimSpace(c.body)) > 0 {
		if asked, err = input.Decode[renewal](c.body); err != nil {
			return invalid(err)
		}
	}
	var renewed berth.Reservation
	c.change.kind = upkeep
	err = s.commitOwn(c, func() (err error) {
		renewed, err = s.Scheduler.Renew(c.PathValue("id"), time.Duration(asked.TTL))
		return err
	})
	if err != nil {
		return err
	}
	return reply(c, shown(renewed))
}
