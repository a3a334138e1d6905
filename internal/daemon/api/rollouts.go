package api

import (
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

type canary struct {
	Profile string  `json:"profile"`
	Canary  string  `json:"canary"`
	Percent float64 `json:"percent"`
}

func (s *server) listShadows(c call) error {
	canaries, profiles := []canary{}, s.Scheduler.Config().Profiles
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		if own := profiles[name].Canary; own.Profile != "" {
			canaries = append(canaries, canary{name, own.Profile, own.Percent})
		}
	}
	return reply(c, struct {
		list[engine.ShadowReport]
		Canaries []canary `json:"canaries"`
	}{list[engine.ShadowReport]{Items: s.Scheduler.Shadows()}, canaries})
}

// A ReplicaRollback is how another replica has followed the leader's rollback. One of To and Error is set.
type ReplicaRollback struct {
	URL   string `json:"url"`
	To    string `json:"to,omitempty"`
	Error string `json:"error,omitempty"`
}

// rollBack begins at the leader, because its version is the one that has decided. The leader then asks the others to leave
// that same version, so one that never had it stays as it is. A call that names the version is therefore for one daemon alone.
func (s *server) rollBack(c call) error {
	if c.query.Has("from") && c.query.Get("from") == "" {
		return refuse(http.StatusBadRequest, "from is empty; give a version as /v1/plugins shows it, or leave it out")
	}
	if s.Replicas == nil || c.query.Has("from") {
		return s.rollBackHere(c)
	}
	c.change.kind = none // the leader logs it
	return s.serveAtLeader(route{pattern: c.Pattern, handle: (*server).rollBackHere, kind: control, state: commits, scope: forAdmin}, c)
}

func (s *server) rollBackHere(c call) error {
	r, err := s.RollBack(c.query.Get("from"))
	if err != nil {
		return err
	}
	var others []ReplicaRollback
	if s.Replicas != nil && !c.query.Has("from") {
		others = s.Replicas.RollBackOthers(c.Request, r.From)
	}
	return reply(c, struct {
		berth.Rollback
		Replicas []ReplicaRollback `json:"replicas,omitempty"`
	}{r, others})
}

func (s *server) undoRollback(c call) error {
	outcome, err := s.UndoRollback()
	if errors.Is(err, berth.ErrNotFound) {
		return err
	}
	return replyWithReload(c, outcome, err)
}
