package gateway

import (
	"net/http"
	"slices"

	"github.com/berth-scheduler/berth/internal/gateway/scrape"
)

// An endpoint is saturated at this many waiting requests, or this much of its KV cache.
const (
	saturatedQueue = 5
	saturatedCache = 0.8
)

func (e *endpoint) hasBase(model string) bool {
	return slices.Contains(e.group.Models, model) || slices.Contains(e.known.Models, model)
}

// serves is true of any model for an endpoint that isn't known to serve some.
// A name that is nobody's base model may be an adapter.
func (e *endpoint) serves(model string, isBase bool) bool {
	switch {
	case model == "" || e.hasBase(model) || len(e.group.Models)+len(e.known.Models) == 0:
		return true
	case slices.Contains(e.group.Adapters, model) || slices.Contains(e.known.Active, model) || slices.Contains(e.known.Waiting, model):
		return true
	}
	return !isBase && e.group.Adapters == nil && e.known.Metrics[scrape.MaxAdapters] > 0
}

// saturation is 1 at either limit, and for an endpoint whose metrics are missing.
func (e *endpoint) saturation() float64 {
	waiting, hasQueue := e.facts.Metrics[scrape.QueueDepth]
	usage, hasCache := e.facts.Metrics[scrape.KVCacheUsage]
	if !hasQueue && !hasCache {
		return 1
	}
	return max(waiting/saturatedQueue, usage/saturatedCache)
}

// eligible lists the ready endpoints of a subset, nil for all, that can serve a model.
func (p *pool) eligible(model string, subset []string, sheddable bool) ([]string, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	isBase := false
	for _, e := range p.endpoints {
		if isBase = e.hasBase(model); isBase {
			break
		}
	}
	var hinted map[string]bool
	if subset != nil {
		hinted = map[string]bool{}
		for _, address := range subset {
			hinted[address] = true
		}
	}
	addresses, served, saturation := make([]string, 0, len(p.endpoints)), len(p.endpoints) == 0, 0.0
	for address, e := range p.endpoints {
		if !e.serves(model, isBase) {
			continue
		}
		if served = true; e.ready && (hinted == nil || hinted[address]) {
			if addresses = append(addresses, address); sheddable {
				saturation += e.saturation()
			}
		}
	}
	switch {
	case !served:
		return nil, refuse(http.StatusNotFound, "no endpoint serves the model %.100q", model)
	case len(addresses) == 0:
		return nil, refuse(http.StatusServiceUnavailable, "no endpoint is ready for this request")
	case sheddable && saturation >= float64(len(addresses)):
		return nil, refuse(http.StatusTooManyRequests, "the endpoints are saturated, and the request's priority is below 0")
	}
	return addresses, nil
}
