package plugins_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// A build says whether a profile's plugins are .wasm files or linked natively.
type build string

const (
	wasm   build = "wasm"
	native build = "native"
)

func (b build) load(t testing.TB, profile string) (*berth.Scheduler, error) {
	t.Helper()
	config, err := berth.ParseConfig(strings.NewReader("[profiles.default]\n"+profile), "berth.toml")
	require.NoError(t, err)
	p := config.Profiles["default"]
	entries := []*berth.Entry{p.Picker}
	for _, list := range [][]berth.Entry{p.Filters, p.Scorers} {
		for i := range list {
			entries = append(entries, &list[i])
		}
	}
	var names []string
	for _, e := range entries {
		if e != nil && b == native {
			e.Plugin = "builtin:" + e.Plugin
		} else if e != nil {
			names = append(names, e.Plugin)
		}
	}
	config.PluginDir, config.CacheDir, config.Limits.Timeout = plugintest.Dir(t, names...), plugintest.CacheDir(), plugintest.Patience
	s, err := berth.New(t.Context(), config, berth.WithSeed(1))
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, s.Close()) })
	}
	return s, err
}

type rig struct {
	*berth.Scheduler
	t require.TestingT
}

// open loads a profile, written as the body of its TOML table.
func (b build) open(t testing.TB, profile string) rig {
	t.Helper()
	s, err := b.load(t, profile)
	require.NoError(t, err)
	return rig{s, t}
}

func inBothBuilds(t *testing.T, profile string, test func(t *testing.T, r rig)) {
	for _, b := range []build{native, wasm} {
		t.Run(string(b), func(t *testing.T) { test(t, b.open(t, profile)) })
	}
}

// over replaces the candidates with those of some JSON Lines.
func (r rig) over(lines string) rig {
	candidates, err := input.Candidates(strings.NewReader(lines))
	require.NoError(r.t, err)
	return r.with(candidates...)
}

func (r rig) with(candidates ...berth.Candidate) rig {
	for _, c := range r.Candidates(berth.Page{}) {
		_, err := r.Remove(c.ID)
		require.NoError(r.t, err)
	}
	require.NoError(r.t, r.Put(candidates...))
	return r
}

func (r rig) parse(request string) berth.Request {
	parsed, err := input.ParseRequest([]byte(request))
	require.NoError(r.t, err)
	return parsed
}

func (r rig) decide(request string, options ...engine.Option) berth.Decision {
	d, _ := r.Schedule(context.Background(), r.parse(request), options...)
	require.Empty(r.t, d.Warnings)
	return d
}

// evaluate gives the total of each survivor, and the reason of each other candidate.
func (r rig) evaluate(request string) (totals map[string]float64, reasons map[string]string) {
	e, err := r.Evaluate(context.Background(), r.parse(request))
	require.NoError(r.t, err)
	require.Empty(r.t, e.Warnings)
	totals, reasons = map[string]float64{}, map[string]string{}
	for _, v := range e.Candidates {
		if v.Total != nil {
			totals[v.ID] = *v.Total
		} else {
			reasons[v.ID] = v.Reason
		}
	}
	return totals, reasons
}

func (r rig) totals(request string) map[string]float64 {
	totals, _ := r.evaluate(request)
	return totals
}

func (r rig) rejections(request string) map[string]string {
	_, reasons := r.evaluate(request)
	return reasons
}

// refusesSpec checks that a spec is a bad request, with a message that holds the text.
func (r rig) refusesSpec(spec, want string) {
	_, before := r.Size()
	_, err := r.Schedule(context.Background(), r.parse(`{"id": "malformed", "count": 4, "spec": `+spec+`}`))
	require.ErrorIs(r.t, err, berth.ErrInvalid, spec)
	assert.ErrorContains(r.t, err, want)
	_, after := r.Size()
	assert.Equal(r.t, before, after)
}
