package api

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"strconv"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/state/store"
)

// ErrStopping is returned for work that is abandoned because the daemon is stopping.
var ErrStopping = errors.New("the daemon is stopping")

func (s *server) listPlugins(c call) error {
	var rollback *berth.Rollback
	if r, inForce := s.Scheduler.RolledBack(); inForce {
		rollback = &r
	}
	return reply(c, struct {
		list[plugin]
		Version    string          `json:"version"`
		LastReload *Reload         `json:"last_reload,omitempty"`
		Rollback   *berth.Rollback `json:"rollback,omitempty"`
	}{list[plugin]{Items: s.pluginsWithLatency()}, s.Scheduler.Version(), s.LastReload(), rollback})
}

func (s *server) reload(c call) error {
	outcome, err := s.Reload()
	return replyWithReload(c, outcome, err)
}

func replyWithReload(c call, outcome Reload, err error) error {
	if errors.Is(err, ErrStopping) {
		return refuse(http.StatusServiceUnavailable, "%v", err)
	} else if err != nil {
		return refuse(http.StatusUnprocessableEntity, "%v", err)
	}
	return reply(c, outcome)
}

func (s *server) backup(c call) error {
	if s.Store == nil {
		return errMirrored
	}
	format := store.Format(cmp.Or(c.query.Get("format"), string(store.Format2)))
	if format != store.Format1 && format != store.Format2 {
		return refuse(http.StatusBadRequest, "format is %.20q; want 2, or 1 for going back to the first release", format)
	}
	// Copy the backup to memory first. Streaming it to a slow client would keep a read
	// transaction open, and the store's file cannot grow during one.
	var copied bytes.Buffer
	if err := s.Store.Backup(&copied, format); err != nil {
		return err
	}
	if err := c.confirmed(); err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/octet-stream")
	c.w.Header().Set("Content-Length", strconv.Itoa(copied.Len()))
	_, _ = copied.WriteTo(c.w)
	return nil
}

type status struct {
	Status string `json:"status"`
}

func (s *server) health(c call) error { return reply(c, status{"ok"}) }

func (s *server) readiness(c call) error {
	if err := s.Ready(); err != nil {
		return refuse(http.StatusServiceUnavailable, "%v", err)
	}
	return reply(c, status{"ok"})
}

func (s *server) metrics(c call) error {
	s.Metrics.Handler().ServeHTTP(c.w, c.Request)
	return nil
}

func (s *server) document(c call) error {
	c.w.Header().Set("Content-Type", "application/json")
	_, _ = c.w.Write(openAPI)
	return nil
}
