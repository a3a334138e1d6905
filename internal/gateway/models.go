package gateway

import (
	"maps"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth-scheduler/berth/internal/gateway/paths"
)

// Answer returns the JSON body for a request that the gateway answers itself, which is one for the
// list of models or for one of its entries. It returns nil for a request that must be routed.
func (r *Router) Answer(route paths.Route) ([]byte, error) {
	if route.Kind != paths.Models {
		return nil, nil
	}
	entries, known := r.modelEntries()
	switch {
	case !known:
		return nil, nil
	case route.ID != "" && entries[route.ID] == nil:
		return nil, unknownModel(route.ID)
	case route.ID != "":
		return entries[route.ID], nil
	}
	list := struct {
		Object string           `json:"object"`
		Data   []jsontext.Value `json:"data"`
	}{Object: "list"}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		list.Data = append(list.Data, entries[name])
	}
	return json.Marshal(list)
}

// modelEntries returns the entries by name. It returns false if no server has given its list, unless the pool waits for its first server.
func (p *pool) modelEntries() (entries map[string]jsontext.Value, known bool) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	entries = map[string]jsontext.Value{}
	var present []*endpoint
	for _, address := range slices.Sorted(maps.Keys(p.endpoints)) {
		if e := p.endpoints[address]; e.isPresent() {
			present = append(present, e)
		}
	}
	for _, e := range slices.Backward(present) { // the first endpoint's entry is the one that stays
		for _, m := range e.catalog.listed {
			entries[m.ID] = m.Entry
		}
	}
	known = len(entries) > 0 || len(present) == 0 && p.config.Wait > 0
	add := func(names []string) {
		for _, name := range names {
			if entries[name] == nil {
				entries[name] = plainEntry(name)
			}
		}
	}
	for _, e := range present {
		add(e.catalog.baseModels)
	}
	for _, g := range p.groups { // with no server running, a request for one of these makes an autoscaler start one
		add(g.Models)
		add(g.Adapters)
	}
	return entries, known
}

func plainEntry(name string) jsontext.Value {
	entry, _ := json.Marshal(struct {
		ID      string `json:"id"`
		Object  string `json:"object"`
		Created int    `json:"created"`
		OwnedBy string `json:"owned_by"`
	}{ID: name, Object: "model", OwnedBy: "berth"}, jsontext.AllowInvalidUTF8(true)) // strings cannot fail
	return entry
}

func unknownModel(name string) error {
	return refuse(http.StatusNotFound, "", "no endpoint serves the model %.100q; GET /v1/models lists those that are served, and the models setting adds to them", name)
}
