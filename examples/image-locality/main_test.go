package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func TestTheRangeIsEnforcedOnlyAfterTheHook(t *testing.T) {
	strict := berth.Entry{Name: "locality", Wasm: plugintest.Go(t, "examples/image-locality"), OutOfRange: "error", OnError: "fail"}
	hookless := strict
	hookless.Normalize = "none"
	s, err := berth.New(t.Context(), berth.Config{CacheDir: plugintest.CacheDir(), Limits: berth.Limits{Timeout: plugintest.Patience}, Profiles: map[string]berth.Profile{
		"default": {Scorers: []berth.Entry{strict}}, "hookless": {Scorers: []berth.Entry{hookless}},
	}})
	require.NoError(t, err)
	defer s.Close()
	require.NoError(t, s.Put(
		berth.Candidate{ID: "both", Sets: map[string][]string{"images": {"trainer", "sidecar"}}},
		berth.Candidate{ID: "one", Sets: map[string][]string{"images": {"sidecar"}}},
	))
	request := berth.Request{ID: "r", Spec: map[string]json.RawMessage{"images": []byte(`[{"name": "trainer", "mib": 6000}, {"name": "sidecar", "mib": 2000}]`)}}

	e, err := s.Evaluate(t.Context(), request)
	require.NoError(t, err)
	assert.Equal(t, engine.Score{Raw: new(8000.0), Score: 1, Weight: 1}, e.Candidates[0].Scores["locality"])
	assert.Equal(t, engine.Score{Raw: new(2000.0), Score: 0.25, Weight: 1}, e.Candidates[1].Scores["locality"])

	request.Profile = "hookless"
	_, err = s.Evaluate(t.Context(), request)
	require.EqualError(t, err, "scorer locality: 2 of 2 scores are out of range, such as 2000")
}
