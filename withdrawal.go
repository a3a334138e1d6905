package berth

import (
	"maps"
	"slices"
)

// A withdrawal is a rollback in force, and what it has taken out of service.
// It lasts while a configuration still has any of that, so that an unrelated edit doesn't bring the fault back.
type withdrawal struct {
	Rollback
	// After an automatic rollback, the plugin that failed is known. Otherwise, any profile that was rolled back may be at fault.
	culprit    *exposure
	profileIDs map[string]string
}

func newWithdrawal(r Rollback, from, to *version, culprit *newcomer) *withdrawal {
	r.From, r.To, r.Changes = from.id, to.id, from.changesTo(to)
	if culprit != nil {
		return &withdrawal{Rollback: r, culprit: &culprit.exposure}
	}
	changed := maps.Clone(from.profileIDs)
	maps.DeleteFunc(changed, func(name, id string) bool { return to.profileIDs[name] == id })
	return &withdrawal{Rollback: r, profileIDs: changed}
}

// isStillIn reports whether a version would bring back what was withdrawn. It may be called on nil.
func (w *withdrawal) isStillIn(v *version) bool {
	if w == nil {
		return false
	}
	for name, id := range w.profileIDs {
		if v.profileIDs[name] == id {
			return true
		}
	}
	return v.id == w.From || w.culprit != nil && v.exposures()[*w.culprit].percent > 0
}

// endCanariesOf removes the canaries that run the same code and settings as a plugin that has failed.
// The step before a full rollout is often such a canary, and going back to it would leave a share of the requests failing.
func endCanariesOf(failed identity, profiles map[string]Profile, plugins []*plugin) {
	for name, p := range profiles {
		if slices.ContainsFunc(plugins, func(other *plugin) bool {
			id := other.identity
			return id.profile == p.Canary.Profile && id.code == failed.code && id.native == failed.native && id.config == failed.config
		}) {
			p.Canary = Canary{}
			profiles[name] = p
		}
	}
}
