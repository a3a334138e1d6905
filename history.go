package berth

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A history is what a scheduler remembers of earlier versions, so that it can go back to one.
type history struct {
	lastGood *version // nil if there is none
	// newcomers has the plugins that the latest reloads have brought in, oldest first.
	newcomers []newcomer
}

// A newcomer is a plugin that a reload has let more requests reach than before.
type newcomer struct {
	exposure
	loaded       *plugin
	since        time.Time
	faultsBefore int
	// fallback is the last good version from before it. That is older than the history's
	// own if more reloads have followed, as when several files are copied one by one.
	fallback *version
}

func (n *newcomer) faults() int { return n.loaded.pool.Health().Faults - n.faultsBefore }

// isWatched counts from the first question to the plugin. So a replica that takes over a day later still watches it.
func (n *newcomer) isWatched(now time.Time, rules RollbackConfig) bool {
	first, asked := n.loaded.pool.FirstAsked()
	return !asked || now.Sub(first) < rules.watch() || now.Sub(n.since) < rules.watch()
}

// keepsFailing returns the oldest newcomer that calls for an automatic rollback, or nil.
func (h history) keepsFailing(now time.Time, rules RollbackConfig) *newcomer {
	for i := range h.newcomers {
		if n := &h.newcomers[i]; n.faults() >= rules.failures() && n.isWatched(now, rules) {
			return n
		}
	}
	return nil
}

// beforeFailures returns the version from before the oldest newcomer that has failed lately, or nil if none has.
func (h history) beforeFailures(now time.Time, rules RollbackConfig) *version {
	for _, n := range h.newcomers {
		if n.faults() > 0 && (n.isWatched(now, rules) || n.loaded.pool.Health().Failing) {
			return n.fallback
		}
	}
	return nil
}

// after returns the history for when one version has taken the place of another.
func (h history) after(running, next *version, now time.Time) history {
	if running.id == "" || running.id == next.id { // the first version, or no change of policy
		return h
	}
	rules, after := next.config.Rollback, history{lastGood: running}
	if earlier := h.beforeFailures(now, rules); earlier != nil {
		after.lastGood = earlier
	} else if h.lastGood == nil && running.hasBrokenPluginBeyond(next) { // as after a restart with bad files, when no plugin counts as new
		return history{}
	}
	if after.lastGood.id == next.id { // the files of a failing version have been put back
		return history{}
	}
	if h.lastGood != nil && h.lastGood.id == next.id { // nothing in it is new, so no fault may bring back what has just been taken out
		return after
	}

	exposed := next.exposures()
	for _, n := range h.newcomers {
		// After a longer time, going back to before it would undo more than the latest change.
		if exposed[n.exposure].percent > 0 && now.Sub(n.since) < rules.watch() {
			after.newcomers = append(after.newcomers, n)
		}
	}
	before, trusted := running.exposures(), after.lastGood.exposures()
	for _, e := range slices.SortedFunc(maps.Keys(exposed), canariesFirst) {
		r := exposed[e]
		// Going back doesn't remove a new profile, so it would not help one.
		_, isOldProfile := after.lastGood.config.Profiles[e.to]
		if r.percent > max(before[e].percent, trusted[e].percent) && (isOldProfile || r.loaded.purpose == forQueue) {
			after.newcomers = append(after.newcomers, newcomer{e, r.loaded, now, r.loaded.pool.Health().Faults, after.lastGood})
		}
	}
	return after
}

// hasBrokenPluginBeyond reports whether a plugin that the next version no longer runs has failed in each of its last several calls.
func (v *version) hasBrokenPluginBeyond(next *version) bool {
	return slices.ContainsFunc(v.plugins, func(p *plugin) bool {
		return p.purpose != forShadow && !p.isAmong(next.plugins) && !p.pool.Health().RestingUntil.IsZero()
	})
}

// canariesFirst has a failure blamed on the canary, so that removing the canary from the configuration ends the rollback.
func canariesFirst(a, b exposure) int {
	rank := func(e exposure) int { return map[bool]int{true: 1}[e.to == e.plugin.profile] }
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.to, b.to), cmp.Compare(a.plugin.name, b.plugin.name))
}

// plugins returns those of all versions that the history can go back to.
func (h history) plugins() (plugins []*plugin) {
	versions := []*version{h.lastGood}
	for _, n := range h.newcomers {
		versions = append(versions, n.fallback)
	}
	for _, v := range slices.Compact(versions) {
		if v != nil {
			plugins = append(plugins, v.plugins...)
		}
	}
	return plugins
}
