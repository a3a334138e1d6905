// Package conformance checks that a .wasm file behaves as a plugin must, by
// running it in the real engine over generated candidates.
package conformance

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/sdk"
)

// Options say how to run the plugin.
type Options struct {
	Config sdk.Config
	// Request is a sample request, for a plugin that acts only on a particular spec, labels or
	// demand.
	Request engine.Request
	Limits  host.Limits
}

// An Outcome is how a check went.
type Outcome string

// The outcomes.
const (
	Passed  Outcome = "ok"
	Failed  Outcome = "FAIL"
	Skipped Outcome = "skip"
)

// A Result reports on one check.
type Result struct {
	Check   string  `json:"check"`
	Outcome Outcome `json:"outcome"`
	Detail  string  `json:"detail,omitempty"`
	// Stack is the plugin's stack trace, if the check failed because of a fault.
	Stack string `json:"stack,omitempty"`
}

// notApplicable is the error that a check returns in order to be skipped. Its text says why.
type notApplicable string

func (n notApplicable) Error() string { return string(n) }

type suite struct {
	Options
	ctx    context.Context
	module *host.Module
	usage  *usage
}

// Run runs every check. It stops early if the plugin cannot be loaded or configured.
func Run(ctx context.Context, h *host.Host, binary []byte, o Options) []Result {
	s := &suite{Options: o, ctx: ctx, usage: newUsage()}
	var err error
	if s.module, err = h.Load(ctx, "plugin", binary, o.Limits); err != nil {
		return []Result{result("manifest and imports", "", err)}
	}
	defer s.module.Close()
	m := s.module.Plugin().Manifest
	results := []Result{result("manifest and imports", fmt.Sprint(m.Name, " ", m.Hooks), nil), result("configuration", "", s.discover())}
	if results[1].Outcome == Failed {
		return results
	}
	for _, c := range []struct {
		name string
		run  func() (detail string, err error)
	}{
		{"one candidate", func() (string, error) { return s.checkDecides(s.usage.candidates(1), s.request(), true) }},
		{"thousands of candidates", func() (string, error) { return s.checkDecides(s.usage.candidates(manyCandidates), s.request(), true) }},
		{"missing columns", func() (string, error) { return s.checkDecides(s.withoutColumns(), s.requestWithoutLabels(), false) }},
		{"zero capacity", func() (string, error) { return s.checkDecides(s.withoutCapacity(), s.requestWithoutDemand(), false) }},
		{"range", s.checkRange},
		{"repeatability", s.checkRepeatability},
		{"purity", s.checkPurity},
		{"steady memory", s.checkMemory},
		{"cost", s.measureCost},
	} {
		detail, err := c.run()
		if err == nil && !s.usage.answered {
			err = notApplicable("it abstained")
		}
		results = append(results, result(c.name, detail, err))
	}
	for _, warning := range s.sampleWarnings() {
		results = append(results, result("sample request", "", notApplicable(warning)))
	}
	if !s.usage.answered {
		const advice = "nothing was tested, because the plugin abstained every time; give --request a request that the plugin acts on"
		results = append(results, result("sample request", "", notApplicable(advice)))
	}
	return results
}

// sampleWarnings returns a warning for each key in the sample request's spec that the plugin
// doesn't read.
func (s *suite) sampleWarnings() (warnings []string) {
	if len(s.Request.Spec) == 0 && len(s.Request.Roles) == 0 {
		return nil
	}
	_ = s.runTrial(s.module.Plugin(), s.usage.candidates(1), func(t *trial) error { // the checks have already reported any failure
		if d, err := t.Schedule(s.ctx, s.request()); err == nil && t.fault == nil {
			warnings = d.Warnings
		}
		return nil
	})
	return warnings
}

func result(check, detail string, err error) Result {
	r := Result{Check: check, Outcome: Passed, Detail: detail}
	if _, ok := errors.AsType[notApplicable](err); ok {
		r.Outcome, r.Detail = Skipped, err.Error()
	} else if err != nil {
		r.Outcome, r.Detail = Failed, err.Error()
	}
	if fault, ok := errors.AsType[*sdk.Fault](err); ok {
		r.Stack = fault.Stack
	}
	return r
}

// A trial is an engine with a fresh instance of the plugin.
type trial struct {
	*engine.Engine
	clamps int
	fault  error // the first fault in any hook, even one that does not fail the decision
	calls  []engine.CallEvent
}

// runTrial calls use with a new engine that has only this plugin and these candidates. If the
// plugin faults, the fault is returned instead of use's error.
func (s *suite) runTrial(p sdk.Plugin, candidates []engine.Candidate, use func(*trial) error) error {
	plugin, err := engine.NewPlugin(s.ctx, p.Manifest.Name, p, s.Config)
	if err != nil {
		return err
	}
	t := new(trial)
	t.Engine = engine.New(engine.Options{Seed: new(uint64(1)), Now: func() time.Time { return time.Unix(1_800_000_000, 0) }, Observer: engine.Observer{
		Clamped: func(e engine.ClampEvent) { t.clamps += e.Scores },
		Called:  func(e engine.CallEvent) { t.calls = append(t.calls, e) },
		Faulted: func(e engine.FaultEvent) {
			if t.fault == nil {
				t.fault = fmt.Errorf("%s: %w", e.Hook, e.Fault)
			}
		},
	}})
	t.SetResultCache(0)
	if err = errors.Join(t.SetProfiles(map[string]engine.Profile{engine.DefaultProfile: engine.Alone(plugin)}), t.Put(candidates...)); err == nil {
		err = use(t)
	}
	if t.fault != nil {
		err = t.fault
	}
	return errors.Join(err, plugin.Close())
}

// discover runs the plugin to learn which names it reads. It does so several times, because a
// plugin may read more names once the first ones have values.
func (s *suite) discover() error {
	recorded := s.usage.record(s.module.Plugin())
	plugin, err := engine.NewPlugin(s.ctx, recorded.Manifest.Name, recorded, s.Config)
	if err != nil {
		return fmt.Errorf("%w (settings go in --config)", err)
	}
	for range 4 {
		request := s.request()
		_ = s.runTrial(recorded, s.usage.candidates(50), func(t *trial) error { return s.place(t, request) }) // the checks will report any failure
	}
	return plugin.Close()
}

func (s *suite) request() engine.Request { return s.usage.request(s.Request) }

// place schedules a request and then releases it, so that every hook runs.
func (s *suite) place(t *trial, r engine.Request) error {
	d, err := t.Schedule(s.ctx, r)
	if d.Status == engine.StatusPlaced {
		return t.Release(r.ID)
	}
	return err
}
