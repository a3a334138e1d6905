package api

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"net/http"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/input"
)

func (s *server) listCandidates(c call) error {
	return replyWithPage(c, s.Scheduler.Candidates, func(c engine.CandidateState) string { return c.ID })
}

func (s *server) listResources(c call) error {
	return reply(c, list[engine.ResourceUse]{Items: s.Scheduler.Resources()})
}

func (s *server) listEndpoints(c call) error {
	if s.Endpoints == nil {
		return refuse(http.StatusNotFound, "the gateway is off; a [gateway] table turns it on")
	}
	return replyWithPage(c, s.Endpoints, func(c engine.CandidateState) string { return c.ID })
}

func (s *server) getCandidate(c call) error {
	state, err := s.Scheduler.Candidate(c.PathValue("id"))
	if err != nil {
		return err
	}
	return reply(c, state)
}

// describe commits a change to candidates, with no other such change in between.
func (s *server) describe(change func() error) error {
	if s.Journal == nil {
		return errMirrored
	}
	return s.Journal.CommitCandidates(change)
}

// noteDescription tells the log of a candidate's new description. Agents send theirs again and
// again, with other metrics, sets or use, and that alone is upkeep. Before is zero for a new candidate.
func (c call) noteDescription(before, after *berth.Candidate) {
	if before.ID == "" || before.Cordoned != after.Cordoned || before.TTL != after.TTL ||
		!maps.Equal(before.Capacity, after.Capacity) || !maps.Equal(before.Labels, after.Labels) {
		c.change.kind = notable
	}
	if before.Cordoned != after.Cordoned {
		c.change.countCordon(after.Cordoned)
	}
}

// replace keeps the cordon of a candidate whose description says nothing of it,
// so that an agent's next report doesn't undo an operator's drain.
func (s *server) replace(c call, descriptions ...input.Description) error {
	c.change.kind = upkeep
	ids := make([]string, len(descriptions))
	for i, d := range descriptions {
		ids[i] = d.ID
	}
	s.Scheduler.KeepAlive(ids...) // the change may have to wait for others, and no ttl should run out meanwhile
	return s.describe(func() error {
		candidates := make([]berth.Candidate, len(descriptions))
		for i, d := range descriptions {
			present, err := s.Scheduler.Candidate(d.ID)
			if err == nil && !d.SetsCordon {
				d.Cordoned = present.Cordoned
			}
			if d.Metrics == nil {
				d.Metrics = map[string]float64{}
			}
			candidates[i] = d.Candidate
			c.noteDescription(&present.Candidate, &d.Candidate)
		}
		return s.Scheduler.Put(candidates...)
	})
}

func (s *server) putCandidates(c call) error {
	if len(c.body) == 0 {
		return refuse(http.StatusBadRequest, "the body is empty; want a JSON array of candidates")
	}
	descriptions, err := input.Descriptions(bytes.NewReader(c.body))
	if err != nil {
		return invalid(err)
	}
	c.change.count = len(descriptions)
	if err := s.replace(c, descriptions...); err != nil {
		return err
	}
	return reply(c, map[string]int{"count": len(descriptions)})
}

func (s *server) putCandidate(c call) error {
	description, err := input.ParseDescription(c.body, c.PathValue("id"))
	if err != nil {
		return invalid(err)
	}
	if err := s.replace(c, description); err != nil {
		return err
	}
	return s.getCandidate(c)
}

type metricsPatch struct {
	Metrics map[string]*float64 `json:"metrics"`
}

// patchCandidate follows RFC 7396. Metrics are patched apart from the rest: they
// cost no write, and those that the patch doesn't name keep their age.
func (s *server) patchCandidate(c call) error {
	if s.Journal == nil {
		return errMirrored
	}
	id := c.PathValue("id")
	patch, err := input.ParsePatch(c.body)
	if err != nil {
		return invalid(err)
	}
	if len(patch) == 1 && patch["cordoned"] != nil {
		return s.patchCordon(c)
	}
	metrics, err := s.patchedMetrics(id, patch["metrics"])
	if err != nil {
		return err
	}
	delete(patch, "metrics")
	c.change.kind = upkeep
	if len(patch) > 0 {
		s.Scheduler.KeepAlive(id) // as in replace
		if err := s.describe(func() error { return s.patchDescription(c, id, patch) }); err != nil {
			return err
		}
	}
	if err := s.Scheduler.SetMetrics(id, metrics); err != nil {
		return err
	}
	return s.getCandidate(c)
}

type cordonPatch struct {
	Cordoned bool `json:"cordoned"`
}

// patchCordon is for a patch that has nothing but "cordoned". That comes from an operator and not from
// the candidate, so it is no sign of life. Otherwise, to uncordon a dead machine would send work to it.
func (s *server) patchCordon(c call) error {
	patch, err := input.Decode[cordonPatch](c.body)
	if err != nil {
		return invalid(err)
	}
	c.change.kind = upkeep // unless the cordon changes
	err = s.describe(func() error {
		present, err := s.Scheduler.Candidate(c.PathValue("id"))
		if err != nil {
			return err
		}
		changed := present.Candidate
		changed.Cordoned = patch.Cordoned
		c.noteDescription(&present.Candidate, &changed)
		return s.Scheduler.SetCordoned(changed.ID, changed.Cordoned)
	})
	if err != nil {
		return err
	}
	return s.getCandidate(c)
}

// patchedMetrics gives NaN for each metric that is to go.
func (s *server) patchedMetrics(id string, patch json.RawMessage) (map[string]float64, error) {
	metrics := map[string]float64{}
	if patch == nil {
		return metrics, nil
	}
	values, err := input.Decode[metricsPatch]([]byte(`{"metrics":` + string(patch) + `}`))
	if err != nil {
		return nil, invalid(err)
	}
	if values.Metrics == nil {
		present, _ := s.Scheduler.Candidate(id)
		for name := range present.Metrics {
			metrics[name] = math.NaN()
		}
	}
	for name, value := range values.Metrics {
		metrics[name] = math.NaN()
		if value != nil {
			metrics[name] = *value
		}
	}
	return metrics, (&berth.Candidate{ID: id, Metrics: metrics}).Validate()
}

func (s *server) patchDescription(c call, id string, patch map[string]json.RawMessage) error {
	present, err := s.Scheduler.Candidate(id)
	if err != nil {
		return err
	}
	present.Metrics = nil
	before, _ := json.Marshal(present.Candidate) // neither holds anything that JSON cannot
	change, _ := json.Marshal(patch)
	after, err := jsonpatch.MergePatch(before, change)
	if err != nil {
		return invalid(err)
	}
	description, err := input.ParseDescription(after, id)
	if err != nil {
		return invalid(err)
	}
	c.noteDescription(&present.Candidate, &description.Candidate)
	return s.Scheduler.Put(description.Candidate)
}

func (s *server) removeCandidate(c call) error {
	affected := []string{}
	err := s.describe(func() error {
		requests, err := s.Scheduler.Remove(c.PathValue("id"))
		affected = append(affected, requests...)
		return err
	})
	if err != nil {
		return err
	}
	return reply(c, map[string][]string{"requests": affected})
}
