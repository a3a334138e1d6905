package gateway

import (
	"context"
	"slices"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

// This file makes the second pick, of a server that reads the prompt for the decode server.

// roleLabel is llm-d's.
const roleLabel = "llm-d.ai/role"

type role uint8

const (
	roleAny role = iota // without a prefill profile, labels mean nothing to the gateway
	roleDecode
	rolePrefill
	// rolePrefillByFilters also takes endpoints without the label, because the profile's filters go by labels of their own.
	rolePrefillByFilters
)

var (
	decodeRoles  = []string{"", "decode", "prefill-decode", "both", "encode-prefill-decode"}
	prefillRoles = []string{"prefill", "encode-prefill", "prefill-decode", "both", "encode-prefill-decode"}
)

func (r role) isPrefill() bool { return r == rolePrefill || r == rolePrefillByFilters }

func (r role) suits(e *endpoint) bool {
	if r == roleAny {
		return true
	}
	label := e.labels[roleLabel]
	if r == roleDecode {
		return slices.Contains(decodeRoles, label)
	}
	return slices.Contains(prefillRoles, label) || r == rolePrefillByFilters && label == ""
}

// pickPrefill needs the picking lock. It leaves the route as it is if a second server would not pay, or if none is fit.
func (rt *Route) pickPrefill(ctx context.Context, decodePick *engine.Explanation) {
	r, decoder := rt.router, rt.decode.endpoint.address
	if cached := int(r.cachedShare(decodePick, decoder) * float64(rt.hashedTokens)); rt.promptTokens-cached < r.config.PrefillMinTokens {
		return
	}
	// Envoy's subset is about the destination, so it doesn't bind this search.
	s := search{model: rt.search.model, role: rolePrefill, tried: []string{decoder}}
	if r.profiles.prefillHasFilters && !r.usesRoleLabel() {
		s.role = rolePrefillByFilters
	}
	id, request := r.newID(), rt.request
	request.Profile = r.config.PrefillProfile
	if d, _ := r.schedule(ctx, id, request, &s); d.Status == berth.StatusPlaced { // the scheduler logs a plugin's failure
		rt.prefill = r.begin(id, d.Placements[0].Candidate)
	}
}

// cachedShare is what the prefix-cache scorer said of an endpoint. Without that scorer, nothing counts as cached.
func (r *Router) cachedShare(pick *engine.Explanation, address string) float64 {
	for _, v := range pick.Candidates {
		for _, name := range r.profiles.prefixScorers {
			if raw := v.Scores[name].Raw; v.ID == address && raw != nil {
				return *raw
			}
		}
	}
	return 0
}

func (p *pool) usesRoleLabel() bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	for _, e := range p.endpoints {
		if e.labels[roleLabel] != "" {
			return true
		}
	}
	return false
}
