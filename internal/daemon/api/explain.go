package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

// An explanation is an [engine.Explanation] whose size doesn't grow with the fleet.
type explanation struct {
	Request    string           `json:"request"`
	Profile    string           `json:"profile"`
	Status     engine.Status    `json:"status"`
	Reason     string           `json:"reason,omitempty"`
	Warnings   []string         `json:"warnings,omitempty"`
	Role       string           `json:"role,omitempty"`
	Considered int              `json:"considered"`
	Rejected   []rejection      `json:"rejected"`
	Candidates []engine.Verdict `json:"candidates"`
}

// A rejection counts the candidates that one filter or rule has rejected. Its reason is that of the first.
type rejection struct {
	By     string `json:"by"`
	Count  int    `json:"count"`
	Reason string `json:"reason,omitempty"`
}

func (s *server) explainRequest(c call) error {
	const defaultLimit = 20
	limit, err := c.limit(defaultLimit)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Context(), s.Settings.DecisionTimeout)
	defer cancel()
	status, d, err := s.Queue.Explain(ctx, c.PathValue("id"))
	if errors.Is(err, context.DeadlineExceeded) {
		return refuse(http.StatusServiceUnavailable, "no explanation within %v, which is decision_timeout", s.Settings.DecisionTimeout)
	} else if err != nil {
		return err
	}
	whole := cmp.Or(d.Explain, new(engine.Explanation))
	profile := cmp.Or(d.Canary, status.Profile, engine.DefaultProfile)
	return reply(c, explanation{
		Request: d.Request, Profile: profile, Status: d.Status, Reason: d.Reason, Warnings: d.Warnings, Role: whole.Role, Considered: len(whole.Candidates),
		Rejected: countRejections(whole.Candidates, s.filtersOf(profile)), Candidates: bestAndPlacedOn(whole.Candidates, limit, status.Placements),
	})
}

func (s *server) filtersOf(profile string) (names []string) {
	for _, p := range s.Scheduler.Plugins() {
		if p.Profile == profile && slices.Contains(p.Roles, "filter") {
			names = append(names, p.Name)
		}
	}
	return names
}

// countRejections lists the engine's own rules that have rejected a candidate, and then every filter.
func countRejections(verdicts []engine.Verdict, filters []string) []rejection {
	rejections := []rejection{}
	for _, name := range filters {
		rejections = append(rejections, rejection{By: name})
	}
	rules := 0
	for _, v := range verdicts {
		if v.RejectedBy == "" {
			continue
		}
		i := slices.IndexFunc(rejections, func(r rejection) bool { return r.By == v.RejectedBy })
		if i < 0 {
			i, rules = rules, rules+1
			rejections = slices.Insert(rejections, i, rejection{By: v.RejectedBy})
		}
		rejections[i].Count++
		rejections[i].Reason = cmp.Or(rejections[i].Reason, v.Reason)
	}
	return rejections
}

func bestAndPlacedOn(verdicts []engine.Verdict, best int, placements []berth.Placement) []engine.Verdict {
	placedOn := make(map[string]bool, len(placements))
	for _, p := range placements {
		placedOn[p.Candidate] = true
	}
	kept := []engine.Verdict{}
	for i, v := range verdicts {
		if placedOn[v.ID] || i < best && v.RejectedBy == "" {
			kept = append(kept, v)
		}
	}
	return kept
}
