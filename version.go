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
	id string
	// profileIDs is the same for each profile alone, with its canary but without its shadow.
	profileIDs         map[string]string
	config             Config
	plugins            []*plugin
	profiles, policies map[string]engine.Profile
	// withdrawn is set if the version runs in place of the one that the configuration asks for.
	withdrawn *withdrawal
}

// Version returns a digest of the running policy: the profiles, the plugins of [queueing], and the code and settings of each plugin.
// It leaves out paths and all other settings, so it is the same on two machines that run the same policy.
func (s *Scheduler) Version() string { return s.running.Load().id }

// Config returns the configuration that is in effect. After a rollback, it has the earlier policy. It must not be changed.
func (s *Scheduler) Config() Config { return s.running.Load().config }

// identify returns the id of a version, and those of its profiles.
func (p *plan) identify(config Config) (id string, profileIDs map[string]string) {
	spelled := map[string][]byte{}
	for _, u := range p.uses {
		id := u.plugin.identity
		scoring, _ := json.Marshal(u.scoring()) // its numbers have been found to be finite
		spelled[id.profile] = fmt.Appendf(spelled[id.profile], "%q %q %q %p %q %v %q %s\n", u.role.name, id.name, id.code, id.native, id.config, id.limits, u.OnError, scoring)
	}
	var whole []byte
	profileIDs = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(spelled)) {
		profile := config.Profiles[name]
		own := shortDigest(fmt.Appendf(nil, "%s %t %s %v", spelled[name], profile.StrictSpec, spelled[profile.Canary.Profile], profile.Canary.Percent))
		whole = fmt.Appendf(whole, "%q %s %q %q\n", name, own, profile.Shadow, profile.Canary.Profile)
		if _, isLive := config.Profiles[name]; isLive || isQueueingProfile(name) {
			profileIDs[name] = own
		}
	}
	return shortDigest(whole), profileIDs
}

func shortDigest(text []byte) string { return fmt.Sprintf("%.6x", sha256.Sum256(text)) }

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
	for name, p := range config.Profiles {
		// The earlier profile that one of these would name is not the one that was meant.
		if _, goesBack := earlier.Profiles[p.Shadow]; goesBack {
			p.Shadow = ""
		}
		if _, goesBack := earlier.Profiles[p.Canary.Profile]; goesBack {
			p.Canary = Canary{}
		}
		profiles[name] = p
	}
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

// A reach is a loaded plugin, and the percentage of a profile's requests that get to it.
type reach struct {
	loaded  *plugin
	percent float64
}

// exposures leaves out the plugins of shadows, which no request depends on.
func (v *version) exposures() map[exposure]reach {
	exposed := map[exposure]reach{}
	for _, p := range v.plugins {
		if p.purpose != forShadow {
			exposed[exposure{p.profile, p.identity}] = reach{p, 100}
		}
		for _, profile := range v.profilesWithCanary(p) {
			exposed[exposure{profile, p.identity}] = reach{p, v.config.Profiles[profile].Canary.Percent}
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
