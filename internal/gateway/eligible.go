package gateway

import (
	"net/http"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/gateway/scrape"
)

// This file finds the endpoints that a request may go to. The profile then chooses among them.

// An endpoint is saturated when this many requests are waiting on it, or when this share of
// its KV cache is in use.
const (
	saturatedQueue = 5
	saturatedCache = 0.8
)

// A search describes the endpoint that is wanted.
type search struct {
	model  string
	subset subset
	role   role
	// owner, if set, has a stored response that the request needs.
	owner string
	// tried has the endpoints on which the request has failed.
	tried []string
	// shunned has endpoints that have just failed other requests, and so are poor places for a retry.
	shunned   []string
	sheddable bool
}

// A subset has the endpoints that Envoy allows, each as an address or as a bare host. A nil one allows all.
type subset map[string]bool

func (s subset) allows(address string) bool {
	return s == nil || s[address] || s[strings.Trim(address[:strings.LastIndexByte(address, ':')], "[]")]
}

// A grade says how gladly an endpoint is used. A request goes only to endpoints of the best grade that it can find.
type grade uint8

const (
	gradeNone       grade = iota
	gradeLastResort       // it is taken out
	gradeShunned
	gradeGood
	gradeOwner
)

func (e *endpoint) isPresent() bool { return !e.gone && e.reach != absent }

func (e *endpoint) isInService() bool {
	return !e.gone && e.reach == reachable && e.health.takesRequests()
}

func (s *search) grade(e *endpoint) grade {
	switch {
	case !e.isPresent() || !s.subset.allows(e.address) || slices.Contains(s.tried, e.address):
		return gradeNone
	case e.address == s.owner:
		return gradeOwner
	case !e.isInService() && s.role.isPrefill(): // the decode server can do without
		return gradeNone
	case !e.isInService():
		return gradeLastResort
	case slices.Contains(s.shunned, e.address):
		return gradeShunned
	}
	return gradeGood
}

// eligible returns the addresses of the endpoints for a search, which may be none. It fails if the request should not even wait.
func (p *pool) eligible(s *search) ([]string, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	inPool, served := p.knows(s.model), false
	addresses, best, saturation := make([]string, 0, len(p.endpoints)), gradeLastResort, 0.0
	for _, e := range p.endpoints {
		if e.gone || !e.catalog.serves(e.group, s.model, inPool) {
			continue
		}
		served = true
		g := s.grade(e)
		if g < best || !s.role.suits(e) {
			continue
		}
		if g > best {
			addresses, best, saturation = addresses[:0], g, 0
		}
		addresses = append(addresses, e.address)
		if s.sheddable {
			saturation += e.saturation()
		}
	}
	switch {
	case !served && !p.mayComeToServe(s.model):
		return nil, unknownModel(s.model)
	case s.sheddable && len(addresses) > 0 && saturation >= float64(len(addresses)):
		return nil, refuse(http.StatusTooManyRequests, droppedSaturated, "the endpoints are saturated, and the request's priority is below 0")
	}
	return addresses, nil
}

// knows needs the lock. It returns what all endpoints together know of a name.
func (p *pool) knows(model string) (k knowledge) {
	for _, e := range p.endpoints {
		if !e.gone {
			k |= e.catalog.knows(model)
		}
		if k&isBaseModel != 0 { // then nothing else matters
			break
		}
	}
	return k
}

// mayComeToServe needs the lock. It reports whether a group that has no endpoint now might serve a model once it has one.
func (p *pool) mayComeToServe(model string) bool {
	if !slices.ContainsFunc(p.groups, func(g *group) bool { return !g.isEmpty }) && p.config.Wait == 0 {
		return true // the refusal then says that no endpoint is ready, which is the greater trouble
	}
	return slices.ContainsFunc(p.groups, func(g *group) bool {
		// Without a models setting, the next server may have any model. That is worth a wait, but not a 503.
		return g.isEmpty && (g.lastCatalog.knows(model) != 0 || g.Models == nil && p.config.Wait > 0)
	})
}

// saturation returns how loaded the endpoint is, where 1 means that its queue or its KV cache
// is at the limit. An endpoint that reports neither metric counts as saturated.
func (e *endpoint) saturation() float64 {
	waiting, hasQueue := e.current.Metrics[scrape.QueueDepth]
	usage, hasCache := e.current.Metrics[scrape.KVCacheUsage]
	if !hasQueue && !hasCache {
		return 1
	}
	return max(waiting/saturatedQueue, usage/saturatedCache)
}
