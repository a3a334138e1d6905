package berth

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/BurntSushi/toml"

	"github.com/berth-scheduler/berth/internal/diagnostics/spelling"
)

// RollbackConfig is the [rollback] table. docs/rollouts.md explains it.
type RollbackConfig struct {
	// Automatic has the scheduler roll back by itself when a plugin that a reload has brought in keeps failing.
	Automatic bool
	// Failures is how often such a plugin must fail; default: 5.
	Failures int
	// Watch is how long it is watched, from when it is first asked; default: 10 minutes.
	Watch time.Duration
}

func (c RollbackConfig) failures() int { return cmp.Or(c.Failures, 5) }

func (c RollbackConfig) watch() time.Duration { return cmp.Or(c.Watch, 10*time.Minute) }

func readRollback(t *table) RollbackConfig {
	defer t.finish()
	return RollbackConfig{Automatic: t.boolean("automatic"), Failures: t.count("failures"), Watch: t.duration("watch")}
}

func readCanary(profileTable *table) Canary {
	const example = `{ profile = "next", percent = 5 }`
	t := profileTable.tableLike("canary", example)
	defer t.finish()
	profile, percent := t.text("profile"), t.number("percent")
	if t.values != nil && (!t.has("profile") || !t.has("percent")) {
		t.found.add(t.key, errors.New("want both a profile and a percent, as in "+example))
		return Canary{}
	}
	return Canary{Profile: profile, Percent: *cmp.Or(percent, new(0.0))}
}

// shadowLabel is the profile under which the plugins of a profile's shadow are listed and measured.
// They are instances of their own, so that a shadow shares nothing with live requests.
func shadowLabel(profile string) string { return profile + ".shadow" }

// checkRollouts records what is wrong with shadows, canaries and [rollback], each under its key.
func checkRollouts(config Config, found *problems) {
	if config.Rollback.Failures < 0 || config.Rollback.Watch < 0 {
		found.add("rollback", errors.New("want failures and watch above 0"))
	}
	names := slices.Sorted(maps.Keys(config.Profiles))
	checkOther := func(name, other string) error {
		if other == name {
			return errors.New("it names this profile itself; name another")
		}
		if _, exists := config.Profiles[other]; !exists {
			return fmt.Errorf("there is no profile %.100q; %s", other, spelling.Suggest(other, names))
		}
		return nil
	}
	for _, name := range names {
		p, key := config.Profiles[name], toml.Key{"profiles", name}.String()
		if p.Shadow != "" {
			found.add(key+".shadow", checkOther(name, p.Shadow))
			if _, taken := config.Profiles[shadowLabel(name)]; taken {
				found.add(key+".shadow", fmt.Errorf("its plugins are listed as %.100q, which is also a profile's name; rename that profile", shadowLabel(name)))
			}
		}
		if p.Canary == (Canary{}) {
			continue
		}
		err := cmp.Or(checkOther(name, p.Canary.Profile), p.Canary.Validate())
		if canary := config.Profiles[p.Canary.Profile]; err == nil && (canary.Canary != Canary{} || canary.Shadow != "") {
			err = fmt.Errorf("the profile %.100q has a canary or a shadow itself; remove that one", p.Canary.Profile)
		}
		found.add(key+".canary", err)
	}
}
