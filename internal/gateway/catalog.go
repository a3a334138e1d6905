package gateway

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/gateway/scrape"
)

// maxRememberedAdapters bounds the names that are kept from one server's metrics.
const maxRememberedAdapters = 1024

// A catalog is what an endpoint serves. Servers report some of that only while they are busy, so nothing is forgotten merely because a scrape lacks it.
type catalog struct {
	inMetrics []string       // from the model_name labels
	listed    []scrape.Model // nil until the server has given its list
	// deniesList is set if the list is only for clients, who have a key that the gateway lacks.
	deniesList   bool
	seenAdapters map[string]bool
	adapterSlots float64

	// These two are worked out from the fields above and from the settings.
	names      map[string]knowledge
	baseModels []string
}

// knowledge is what is known of a name.
type knowledge uint8

const (
	isServed knowledge = 1 << iota
	isBaseModel
	isListed
)

// learn reports whether the catalog has changed. It must then be indexed again.
func (c *catalog) learn(facts scrape.Facts, l *listing) (changed bool) {
	if names := slices.Sorted(slices.Values(facts.Models)); len(names) > 0 && !slices.Equal(names, c.inMetrics) {
		// Another model has other adapters.
		c.inMetrics, c.seenAdapters, c.adapterSlots, changed = names, nil, 0, true
	}
	if slots := facts.Metrics[scrape.MaxAdapters]; slots > 0 && slots != c.adapterSlots {
		c.adapterSlots, changed = slots, true
	}
	for _, name := range slices.Concat(facts.Active, facts.Waiting) {
		if c.seenAdapters == nil || len(c.seenAdapters) == maxRememberedAdapters && !c.seenAdapters[name] {
			c.seenAdapters = map[string]bool{}
		}
		changed = changed || !c.seenAdapters[name]
		c.seenAdapters[name] = true
	}
	return l != nil && c.learnListing(l) || changed
}

func (c *catalog) learnListing(l *listing) (changed bool) {
	if l.err != nil {
		changed = errors.Is(l.err, scrape.ErrDenied) && !c.deniesList
		c.deniesList = c.deniesList || changed
		return changed
	}
	changed = c.deniesList || !slices.EqualFunc(c.listed, l.models, func(a, b scrape.Model) bool {
		return a.ID == b.ID && a.Parent == b.Parent && slices.Equal(a.Aliases, b.Aliases)
	})
	if changed { // an adapter that is no longer listed has been unloaded
		for _, m := range c.listed {
			delete(c.seenAdapters, m.ID)
		}
	}
	c.listed, c.deniesList = l.models, false
	return changed
}

func (c *catalog) index(g *group) {
	c.names = map[string]knowledge{}
	note := func(k knowledge, names ...string) {
		for _, name := range names {
			c.names[name] |= isServed | k
		}
	}
	note(isBaseModel, c.inMetrics...)
	for _, m := range c.listed {
		k := isListed
		if m.Parent == "" {
			k |= isBaseModel
		}
		note(k, m.ID)
		note(k, m.Aliases...)
	}
	c.baseModels = nil
	for _, name := range slices.Sorted(maps.Keys(c.names)) {
		if c.names[name]&isBaseModel != 0 && len(name) <= abi.MaxName && len(c.baseModels) < engine.MaxSetElements {
			c.baseModels = append(c.baseModels, name)
		}
	}
	note(isBaseModel, g.Models...)
	note(0, g.Adapters...)
	note(0, slices.Collect(maps.Keys(c.seenAdapters))...)
}

// knows also understands SGLang's name for an adapter, "base:adapter".
func (c *catalog) knows(model string) knowledge {
	k := c.names[model]
	if base, adapter, found := cutAdapter(model); k == 0 && found && c.names[base]&isBaseModel != 0 {
		return c.names[adapter] &^ isBaseModel
	}
	return k
}

func cutAdapter(model string) (base, adapter string, found bool) {
	at := strings.LastIndexByte(model, ':')
	return model[:max(at, 0)], model[at+1:], at > 0
}

// serves reports whether an endpoint can take a request for a model. inPool is what all endpoints together know of that name.
func (c *catalog) serves(g *group, model string, inPool knowledge) bool {
	isUnknown := len(c.inMetrics)+len(g.Models)+len(c.listed) == 0
	switch {
	case model == "" || c.knows(model) != 0 || isUnknown:
		return true
	case inPool&isBaseModel != 0, inPool&isListed != 0 && c.listed != nil:
		return false
	case c.adapterSlots > 0 && g.Adapters == nil: // the name may be an adapter that it loads on demand
		return true
	case inPool != 0:
		return false
	}
	return c.mayServeUnseen(g, model)
}

// mayServeUnseen is for a name that no endpoint is known to serve. It reports whether the server should decide for itself.
func (c *catalog) mayServeUnseen(g *group, model string) bool {
	if base, _, _ := cutAdapter(model); g.Engine == scrape.SGLang && c.names[base]&isBaseModel != 0 {
		return true
	}
	if len(g.Models) > 0 {
		return false
	}
	// A server whose metrics name no model may be one that takes any name. llama.cpp is, but it would answer with the wrong model.
	return c.deniesList || len(c.inMetrics) == 0 && g.Engine != scrape.LlamaCpp
}

// sharesModelWith is true also if nothing is known of one of the two.
func (c *catalog) sharesModelWith(other *catalog) bool {
	for name := range c.names {
		if other.names[name] != 0 {
			return true
		}
	}
	return len(c.names) == 0 || len(other.names) == 0
}
