package engine

import (
	"fmt"

	"github.com/berth-scheduler/berth/engine/internal/splitmix"
)

// A Canary has another profile decide a share of a profile's requests. The zero value is none.
//
// A request's id alone settles whether it is in the share. So a retry, a restart and another
// replica all come to the same answer, and a larger share keeps the requests of a smaller one.
//
// The stateful plugins of both profiles hear of all of the requests, because both place them on the same candidates.
type Canary struct {
	Profile string
	// Percent lies from 0 to 100.
	Percent float64
}

// Validate returns an error unless the percentage is one.
func (c Canary) Validate() error {
	if c.Percent >= 0 && c.Percent <= 100 {
		return nil
	}
	return fmt.Errorf("percent is %v; want 0 to 100", c.Percent)
}

func (c Canary) takes(id string) bool {
	const points = 1_000_000
	return float64(splitmix.MixText(0, id)%points) < c.Percent*(points/100)
}

// linkCanaries points each profile at its canary.
func (set *profileSet) linkCanaries() error {
	for name, p := range set.byName {
		other := p.definition.Canary.Profile
		if other == "" {
			continue
		}
		if p.canary = set.byName[other]; p.canary == nil || p.canary.definition.Canary.Profile != "" || p.canary.definition.Shadow != nil {
			return fmt.Errorf("profile %s: its canary %.100q must be a profile that has no canary or shadow itself", name, other)
		}
	}
	return nil
}

// deciding returns the profile that decides one of this profile's requests.
func (p *profile) deciding(id string) *profile {
	if p.canary != nil && p.definition.Canary.takes(id) {
		return p.canary
	}
	return p
}

// allListeners returns the stateful plugins that hear of the profile's requests.
func (p *profile) allListeners() []*step {
	if p.canary == nil {
		return p.listeners
	}
	return joined(p.listeners, p.canary.listeners)
}

// CanaryFor returns the profile that decides a request in place of the one that it names, or "" if there is none.
func (e *Engine) CanaryFor(r *Request) string {
	if p := e.profiles.Load().byName[r.profile()]; p != nil && p.deciding(r.ID) != p {
		return p.canary.name
	}
	return ""
}
