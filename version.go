package berth

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/engine"
)

// A version is a configuration with its plugins loaded. Once it runs, it never changes.
type version struct {
	// id is the same for two versions with the same policy. The policy is the profiles and the plugins of [queueing].
	id                 string
	config             Config
	plugins            []*plugin
	profiles, policies map[string]engine.Profile
	// rollback is set if the version runs in place of the one that the configuration asks for.
	rollback *Rollback
}

// Version returns a digest of the running policy: the profiles, the plugins of [queueing], and the code and settings of each plugin.
// It leaves out paths and all other settings, so it is the same on two machines that run the same policy.
func (s *Scheduler) Version() string { return s.running.Load().id }

// Config returns the configuration that is in effect. After a rollback, it has the earlier policy. It must not be changed.
func (s *Scheduler) Config() Config { return s.running.Load().config }

func (p *plan) versionID(config Config) string {
	digest := sha256.New()
	for _, u := range p.uses {
		id := u.plugin.identity
		scoring, _ := json.Marshal(u.scoring()) // its numbers have been found to be finite
		_, _ = fmt.Fprintf(digest, "%q %q %q %q %p %q %v %q %s\n", id.profile, u.role.name, id.name, id.code, id.native, id.config, id.limits, u.OnError, scoring)
	}
	for _, name := range slices.Sorted(maps.Keys(config.Profiles)) {
		profile := config.Profiles[name]
		_, _ = fmt.Fprintf(digest, "%q %t %q %q %v\n", name, profile.StrictSpec, profile.Shadow, profile.Canary.Profile, profile.Canary.Percent)
	}
	return fmt.Sprintf("%.6x", digest.Sum(nil))
}

// withOwnPolicy copies a configuration's policy, because a caller may edit its own and reconfigure with that.
func withOwnPolicy(config Config) Config {
	config.Profiles = maps.Clone(config.Profiles)
	for name, p := range config.Profiles {
		p.Filters, p.Scorers = cloneEntries(p.Filters), cloneEntries(p.Scorers)
		if p.Picker != nil {
			p.Picker = &cloneEntries([]Entry{*p.Picker})[0]
		}
		config.Profiles[name] = p
	}
	if config.Queueing != nil {
		q := *config.Queueing
		q.Order, q.Protect, q.Victims = cloneEntries(q.Order), cloneEntries(q.Protect), cloneEntries(q.Victims)
		config.Queueing = &q
	}
	return config
}

// cloneEntries shares the bytes of modules, which a rollback doesn't read.
func cloneEntries(entries []Entry) []Entry {
	entries = slices.Clone(entries)
	for i := range entries {
		e := &entries[i]
		e.Config = slices.Clone(e.Config)
		if e.Weight != nil {
			e.Weight = new(*e.Weight)
		}
		if e.Range != nil {
			e.Range = new(*e.Range)
		}
	}
	return entries
}

// withPolicyOf returns a configuration with the policy of an earlier one.
// A profile that the earlier one lacks stays, because requests may already name it.
func withPolicyOf(config, earlier Config) Config {
	profiles := map[string]Profile{}
	maps.Copy(profiles, config.Profiles)
	maps.Copy(profiles, earlier.Profiles)
	config.Profiles, config.Limits = profiles, earlier.Limits
	if config.Queueing != nil || earlier.Queueing != nil {
		q, entries := *cmp.Or(config.Queueing, new(QueueingConfig)), cmp.Or(earlier.Queueing, new(QueueingConfig))
		q.Order, q.Protect, q.Victims = entries.Order, entries.Protect, entries.Victims
		config.Queueing = &q
	}
	return config
}

// An exposure is a plugin together with the profile whose requests reach it. A canary's plugins have two each.
type exposure struct {
	to     string
	plugin identity
}

// exposures leaves out the plugins of shadows, which no request depends on.
func (v *version) exposures() map[exposure]*plugin {
	exposed := map[exposure]*plugin{}
	for _, p := range v.plugins {
		if p.purpose == forShadow {
			continue
		}
		for _, profile := range append(v.profilesWithCanary(p), p.profile) {
			exposed[exposure{profile, p.identity}] = p
		}
	}
	return exposed
}

// profilesWithCanary returns, sorted, the profiles whose canary is that of a plugin.
func (v *version) profilesWithCanary(p *plugin) (names []string) {
	for name, profile := range v.config.Profiles {
		if p.purpose == forRequests && profile.Canary.Profile == p.profile {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
