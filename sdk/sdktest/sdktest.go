// Package sdktest unit-tests a Go plugin natively, from plain values. The plugin
// runs in Berth's real engine, in every role that it has a hook for.
package sdktest

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/sdk"
)

// The values that a test gives and gets, as package engine defines them.
type (
	// Candidate is something that can take requests.
	Candidate = engine.Candidate
	// Request needs no ID here.
	Request = engine.Request
	// Resources holds an amount for each resource.
	Resources = engine.Resources
	// Decision answers a request.
	Decision = engine.Decision
)

// Spec makes a request's spec of one key, whose value is JSON.
func Spec(key, value string) map[string]json.RawMessage {
	return map[string]json.RawMessage{key: json.RawMessage(value)}
}

// A Harness is a plugin and its candidates. A candidate without room for a
// request is not shown to the plugin.
type Harness struct {
	// Engine holds the candidates and the reservations. Its random numbers are seeded.
	Engine *engine.Engine
	t      testing.TB
}

// New starts a plugin with its settings, a JSON object or "" for none. The test
// fails if they are refused, and whenever the plugin panics.
func New(t testing.TB, plugin sdk.Plugin, config string, candidates ...Candidate) *Harness {
	t.Helper()
	h := &Harness{t: t, Engine: engine.New(engine.Options{Seed: new(uint64(1)), Observer: engine.Observer{Faulted: func(e engine.FaultEvent) {
		if e.Fault.Kind != sdk.FaultError {
			t.Errorf("%s: %s\n%s", e.Hook, e.Fault.Message, e.Fault.Stack)
		}
	}}})}
	h.Engine.SetResultCache(0)
	p, err := engine.NewPlugin(t.Context(), plugin.Manifest.Name, plugin, sdk.Config(config))
	h.check(err)
	t.Cleanup(func() { h.check(p.Close()) })
	h.check(h.Engine.SetProfiles(map[string]engine.Profile{engine.DefaultProfile: engine.Alone(p)}))
	h.check(h.Engine.Put(candidates...))
	return h
}

func (h *Harness) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func named(r Request) Request {
	if r.ID == "" {
		r.ID = "request"
	}
	return r
}

// Scores returns the raw score of each survivor, by id: NaN where it is not
// finite, and none at all if the plugin abstains.
func (h *Harness) Scores(r Request) map[string]float64 {
	h.t.Helper()
	e, err := h.Engine.Evaluate(h.t.Context(), named(r))
	h.check(err)
	scores := map[string]float64{}
	for _, v := range e.Candidates {
		for _, s := range v.Scores {
			if scores[v.ID] = math.NaN(); s.Raw != nil {
				scores[v.ID] = *s.Raw
			}
		}
	}
	return scores
}

// Rejections returns the reason of each candidate that is rejected, by id.
func (h *Harness) Rejections(r Request) map[string]string {
	h.t.Helper()
	e, err := h.Engine.Evaluate(h.t.Context(), named(r))
	h.check(err)
	reasons := map[string]string{}
	for _, v := range e.Candidates {
		if v.RejectedBy != "" {
			reasons[v.ID] = v.Reason
		}
	}
	return reasons
}

// Schedule runs the whole cycle, and explains it. It reserves if the request
// has an id. An error is in the decision's status and reason.
func (h *Harness) Schedule(r Request) Decision {
	options := []engine.Option{engine.Explain()}
	if r.ID == "" {
		options = append(options, engine.DryRun())
	}
	d, _ := h.Engine.Schedule(h.t.Context(), named(r), options...)
	return d
}
