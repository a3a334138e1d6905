package gateway

import (
	"net/http"
	"slices"

	"github.com/berth-scheduler/berth/internal/gateway/scrape"
)

// An endpoint is saturated when this many requests are waiting on it, or when this share of
// its KV cache is in use.
const (
	saturatedQueue = 5
	saturatedCache = 0.8
)

func (e *endpoint) hasBaseModel(model string) bool {
	return slices.Contains(e.group.Models, model) || slices.Contains(e.lastGood.Models, model)
}

// serves reports whether the endpoint can take a request for a model. isBase says whether any
// endpoint has that model as a base model.
//
// An endpoint whose models are unknown is assumed to serve every model. A name that is not a
// base model anywhere may be a LoRA adapter. An endpoint is assumed able to load it if it has
// adapter slots and the configuration does not list its adapters.
func (e *endpoint) serves(model string, isBase bool) bool {
	switch {
	case model == "" || e.hasBaseModel(model) || len(e.group.Models)+len(e.lastGood.Models) == 0:
		return true
	case slices.Contains(e.group.Adapters, model) || slices.Contains(e.lastGood.Active, model) || slices.Contains(e.lastGood.Waiting, model):
		return true
	}
	return !isBase && e.group.Adapters == nil && e.lastGood.Metrics[scrape.MaxAdapters] > 0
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

// eligible returns the addresses of the ready endpoints that can serve a model. If subset is
// not nil, only its addresses are considered. A sheddable request is refused if the mean
// saturation of those endpoints is 1 or more.
func (p *pool) eligible(model string, subset []string, sheddable bool) ([]string, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	isBase := false
	for _, e := range p.endpoints {
		isBase = e.hasBaseModel(model)
		if isBase {
			break
		}
	}
	var inSubset map[string]bool
	if subset != nil {
		inSubset = map[string]bool{}
		for _, address := range subset {
			inSubset[address] = true
		}
	}
	addresses, served, saturation := make([]string, 0, len(p.endpoints)), len(p.endpoints) == 0, 0.0
	for address, e := range p.endpoints {
		if !e.serves(model, isBase) {
			continue
		}
		served = true
		if e.ready && (inSubset == nil || inSubset[address]) {
			addresses = append(addresses, address)
			if sheddable {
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
