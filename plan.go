package berth

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
)

const defaultPluginDir = "plugins"

// A role is the place of an entry in a profile.
type role struct {
	name string
	hook abi.Hook
}

var (
	asFilter = role{"filter", abi.HookFilter}
	asScorer = role{"scorer", abi.HookScore}
	asPicker = role{"picker", abi.HookPick}
)

// A use is one entry of a profile.
type use struct {
	Entry
	role   role
	key    string // where it stands in the configuration
	plugin *plugin
}

// A purpose is what a plugin is loaded for.
type purpose uint8

const (
	forRequests purpose = iota
	forQueue            // an entry of [queueing]
	forShadow           // a second set of instances of a profile's entry
)

// A plan is what a configuration asks for, before anything is loaded.
type plan struct {
	uses    []use
	plugins []*plugin
}

func makePlan(config Config, found *problems) *plan {
	if config.MetricsTTL < 0 {
		found.add("metrics_ttl", errors.New("want a duration above 0"))
	}
	found.add("limits", config.Limits.Validate())
	checkQueues(config, found)
	checkRollouts(config, found)
	p := new(plan)
	names := slices.Sorted(maps.Keys(config.Profiles))
	for _, name := range names {
		if name == "" {
			found.add(toml.Key{"profiles", name}.String(), errors.New("a profile needs a name"))
		}
		p.adder(name, forRequests, found).addProfile(name, config.Profiles[name])
	}
	if q := config.Queueing; q != nil {
		p.adder(orderProfile, forQueue, found)(orderProfile, asScorer, q.Order...)
		p.adder(protectProfile, forQueue, found)(protectProfile, asFilter, q.Protect...)
		p.adder(victimsProfile, forQueue, found)(victimsProfile, asScorer, q.Victims...)
	}
	for _, name := range names {
		if shadow := config.Profiles[name].Shadow; shadow != "" {
			alreadyFound := new(problems)
			p.adder(shadowLabel(name), forShadow, alreadyFound).addProfile(shadow, config.Profiles[shadow])
		}
	}
	return p
}

// An adder adds entries to one profile of a plan.
type adder func(key string, r role, entries ...Entry)

func (p *plan) adder(profile string, why purpose, found *problems) adder {
	byName := map[string]*plugin{}
	return func(key string, r role, entries ...Entry) {
		for i, e := range entries {
			u := use{Entry: e, role: r, key: key}
			if r != asPicker {
				u.key += fmt.Sprintf("[%d]", i)
			}
			if u.Name = e.name(); u.Name != "" {
				u.key += fmt.Sprintf(" (%.100s)", u.Name)
			}
			found.add(u.key, u.checkRole())
			found.add(u.key, p.add(u, profile, why, byName))
		}
	}
}

func (add adder) addProfile(name string, profile Profile) {
	key := toml.Key{"profiles", name}.String()
	add(key+".filters", asFilter, profile.Filters...)
	add(key+".scorers", asScorer, profile.Scorers...)
	add(key+".picker", asPicker, *cmp.Or(profile.Picker, &Entry{Plugin: defaultPicker}))
}

func (p *plan) add(u use, profile string, why purpose, byName map[string]*plugin) error {
	if err := u.checkSource(); err != nil {
		return err
	}
	if u.plugin = byName[u.Name]; u.plugin == nil {
		u.plugin = &plugin{profile: profile, purpose: why, key: u.key, entry: u.Entry}
		byName[u.Name], p.plugins = u.plugin, append(p.plugins, u.plugin)
	} else if err := u.plugin.share(u); err != nil {
		return err
	}
	u.plugin.roles = append(u.plugin.roles, u.role.name)
	p.uses = append(p.uses, u)
	return nil
}

func (e *Entry) name() string {
	if e.Name == "" && e.Native != nil {
		return e.Native.Manifest.Name
	}
	if e.Name == "" && e.Plugin == "" && e.Source != "" && checkSourceForm(e.Source) == nil {
		return nameOfSource(e.Source)
	}
	return cmp.Or(e.Name, strings.TrimPrefix(e.Plugin, builtinPrefix))
}

func (u *use) checkRole() error {
	if u.role != asScorer && u.scoring() != (engine.Scoring{}) {
		return fmt.Errorf("weight, normalize, range, out_of_range and reverse are for scorers; remove them from this %s", u.role.name)
	}
	return errors.Join(u.OnError.Validate(), u.scoring().Validate())
}

var sha256Pattern = regexp.MustCompile(`^([0-9a-fA-F]{64})?$`)

func (u *use) checkSource() error {
	if u.Source != "" {
		if err := checkSourceForm(u.Source); err != nil {
			return err
		}
	}
	sources := 0
	for _, given := range []bool{u.Plugin != "" || u.Source != "", u.Wasm != nil, u.Native != nil} {
		if given {
			sources++
		}
	}
	switch {
	case sources == 0:
		return errors.New(`plugin is missing; want plugin = "NAME"`)
	case sources > 1:
		return errors.New("more than one of Plugin, Source, Wasm and Native is set; keep one")
	case u.Source != "" && strings.HasPrefix(u.Plugin, builtinPrefix):
		return errors.New("the plugin is built in, so it cannot come from a source too; keep one of the two")
	case strings.HasPrefix(u.Plugin, sourcePrefix):
		return errors.New(`plugin names a place in a registry; write source = "oci://…" instead`)
	case u.Name == "":
		return errors.New("the entry has no name; give it one")
	case strings.ContainsAny(u.Plugin, `/\`) || strings.HasSuffix(u.Plugin, ".wasm"):
		return fmt.Errorf(`plugin is %.100q; want a name without a folder or ".wasm", as plugin "x" is x.wasm in plugin_dir`, u.Plugin)
	case !sha256Pattern.MatchString(u.SHA256):
		return fmt.Errorf("sha256 is %.80q; want 64 hexadecimal digits", u.SHA256)
	case len(u.Config) > 0 && !json.Valid(u.Config):
		return errors.New("config is not valid JSON")
	}
	return u.Limits.Validate()
}

// share lets a second entry of the same name stand for the plugin. Either may
// give a setting; if both do, they must agree.
func (p *plugin) share(u use) error {
	e := &p.entry
	if slices.Contains(p.roles, u.role.name) {
		return fmt.Errorf(`the name is already that of %s; tell them apart with name = "…"`, p.key)
	}
	if cmp.Or(e.Source, e.Plugin) != cmp.Or(u.Source, u.Plugin) || e.Native != u.Native || !bytes.Equal(e.Wasm, u.Wasm) {
		return fmt.Errorf(`the name is already that of %s, which is another plugin; tell them apart with name = "…"`, p.key)
	}
	config := string(e.Config)
	agreed := agree(&config, string(u.Config)) && agree(&e.SHA256, u.SHA256) &&
		agree(&e.Limits.Timeout, u.Limits.Timeout) && agree(&e.Limits.Memory, u.Limits.Memory) &&
		agree(&e.Limits.CompileTimeout, u.Limits.CompileTimeout) && agree(&e.Limits.CompileMemory, u.Limits.CompileMemory)
	if !agreed {
		return fmt.Errorf(`its config, limits or sha256 differ from those of %s, which is the same plugin; give them once, or tell the two apart with name = "…"`, p.key)
	}
	e.Config = []byte(config)
	return nil
}

func agree[T comparable](setting *T, other T) bool {
	*setting = cmp.Or(*setting, other)
	return cmp.Or(other, *setting) == *setting
}

// liveProfiles returns the profiles that requests can name, with their canaries and shadows.
func (p *plan) liveProfiles(config Config) map[string]engine.Profile {
	profiles, shadows := p.profiles(forRequests), p.profiles(forShadow)
	for name, profile := range profiles {
		own := config.Profiles[name]
		profile.StrictSpec, profile.Canary = own.StrictSpec, own.Canary
		if own.Shadow != "" {
			profile.Shadow = &engine.Shadow{Name: own.Shadow, Label: shadowLabel(name), Profile: shadows[shadowLabel(name)]}
			profile.Shadow.Profile.StrictSpec = config.Profiles[own.Shadow].StrictSpec
		}
		profiles[name] = profile
	}
	return profiles
}

// profiles puts the loaded plugins of one purpose in their roles.
func (p *plan) profiles(why purpose) map[string]engine.Profile {
	profiles := map[string]engine.Profile{}
	for _, u := range p.uses {
		if u.plugin.purpose != why {
			continue
		}
		profile, plugin := profiles[u.plugin.profile], u.plugin.pool
		switch u.role {
		case asFilter:
			profile.Filters = append(profile.Filters, engine.Filter{Plugin: plugin, OnError: u.OnError})
		case asScorer:
			profile.Scorers = append(profile.Scorers, engine.Scorer{Plugin: plugin, OnError: u.OnError, Scoring: u.scoring()})
		default:
			profile.Picker = engine.Picker{Plugin: plugin, OnError: u.OnError}
		}
		profiles[u.plugin.profile] = profile
	}
	return profiles
}
