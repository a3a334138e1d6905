package api

import (
	"errors"
	"maps"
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

func (s *server) rollBack(c call) error {
	r, err := s.RollBack(c.query.Get("from"))
	if err != nil {
		return err
	}
	return reply(c, r)
}

func (s *server) undoRollback(c call) error {
	outcome, err := s.UndoRollback()
	if errors.Is(err, berth.ErrNotFound) {
		return err
	}
	return replyWithReload(c, outcome, err)
}
