package berth_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// logging returns a scheduler with one candidate in each of two zones, and its log.
func logging(t *testing.T, p berth.Profile) (*berth.Scheduler, *strings.Builder) {
	log := new(strings.Builder)
	config := berth.Config{CacheDir: plugintest.CacheDir(), Limits: berth.Limits{Timeout: plugintest.Patience}, Profiles: map[string]berth.Profile{"default": p}}
	s, err := berth.New(t.Context(), config, berth.WithLogger(hclog.New(&hclog.LoggerOptions{Output: log})))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	require.NoError(t, s.Put(berth.Candidate{ID: "a", Labels: map[string]string{"zone": "a"}}, berth.Candidate{ID: "b", Labels: map[string]string{"zone": "b"}}))
	return s, log
}

func TestAMistypedSpecKeyGetsAWarningOrUnderStrictSpecAnError(t *testing.T) {
	// It declares no keys, as plugins of the first release don't.
	undeclared := plugintest.Guest(t, `"hooks": ["filter"]`, `(data (i32.const 512) "selector")
		(func (export "berth_filter") (param i32) (result i32)
			(drop (call $request (i32.const 6) (i32.const 512) (i32.const 8) (i32.const 0) (i32.const 0))) (i32.const 0))`)
	spec := func(key string) berth.Request {
		return berth.Request{ID: key, Spec: map[string]json.RawMessage{key: []byte(`{"zone": "b"}`)}}
	}
	const warning = `no plugin of the profile default reads the spec key "selectr"; did you mean "selector"?`
	for _, filter := range []berth.Entry{{Plugin: "builtin:label-selector"}, {Name: "old", Wasm: undeclared}} {
		s, _ := logging(t, berth.Profile{Filters: []berth.Entry{filter}})
		d, err := s.Schedule(t.Context(), spec("selectr"))
		require.NoError(t, err)
		assert.Equal(t, []string{warning}, d.Warnings)
		d, err = s.Schedule(t.Context(), spec("offered"), engine.OfferedSpec())
		require.NoError(t, err)
		assert.Empty(t, d.Warnings)

		s, _ = logging(t, berth.Profile{Filters: []berth.Entry{filter}, StrictSpec: true})
		_, err = s.Schedule(t.Context(), spec("selectr"))
		require.ErrorIs(t, err, berth.ErrInvalid)
		assert.ErrorContains(t, err, warning)
		assert.Empty(t, s.Reservations("", engine.Page{}))
		d, err = s.Schedule(t.Context(), spec("selector"))
		require.NoError(t, err)
		assert.Empty(t, d.Warnings)
	}
}

func TestASettingThatTheManifestDoesNotDeclareIsRefused(t *testing.T) {
	lenient := plugintest.Guest(t, `"hooks": ["configure", "filter"], "config_keys": ["threshold"]`, `
		(func (export "berth_configure") (result i32) (i32.const 0)) (func (export "berth_filter") (param i32) (result i32) (i32.const 0))`)
	s, _ := logging(t, berth.Profile{Filters: []berth.Entry{{Name: "f", Wasm: lenient, Config: []byte(`{"threshold": 1}`)}}})
	_, err := s.Reconfigure(t.Context(), berth.Config{Profiles: map[string]berth.Profile{"default": {Filters: []berth.Entry{{Name: "f", Wasm: lenient, Config: []byte(`{"treshold": 1}`)}}}}})
	assert.ErrorContains(t, err, `unknown key "treshold"; did you mean "threshold"?`)
}

func TestEveryKindOfFaultIsLoggedOnceWithinTheRateLimit(t *testing.T) {
	scorer := func(body string) berth.Profile {
		return berth.Profile{Scorers: []berth.Entry{{Name: "bad", Wasm: plugintest.Guest(t, `"hooks": ["score"]`, `(func (export "berth_score") (param i32) (result i32) `+body+`)`)}}}
	}
	for want, profile := range map[string]berth.Profile{
		"returned status 99": scorer("(i32.const 99)"),
		"without scores":     scorer("(i32.const 0)"),
		"unreachable":        scorer("(unreachable)"),
		"picked":             {Picker: &berth.Entry{Name: "bad", Wasm: plugintest.Preferring(t, 7)}},
	} {
		s, log := logging(t, profile)
		for i := range 20 {
			_, _ = s.Schedule(t.Context(), berth.Request{ID: fmt.Sprint(i)})
			if i == 0 {
				assert.Regexp(t, `\[ERROR\](?s:.*)plugin=bad(?s:.*)fault=.*`+want, log.String())
				assert.Equal(t, 1, strings.Count(log.String(), "[ERROR]"), log.String())
			}
		}
		assert.Equal(t, 3, strings.Count(log.String(), "[ERROR]"), want)
		assert.NotContains(t, log.String(), `\t`)
	}
}

func TestAnAllocatorAtWeightZeroGetsAWarning(t *testing.T) {
	allocating := plugintest.Guest(t, `"hooks": ["score", "allocate"]`, `
		(func (export "berth_score") (param i32) (result i32) (i32.const 1)) (func (export "berth_allocate") (param i32) (result i32) (i32.const 1))`)
	for weight, warned := range map[float64]bool{0: true, 1: false} {
		_, log := logging(t, berth.Profile{Scorers: []berth.Entry{{Name: "new", Wasm: allocating, Weight: &weight}}})
		assert.Equal(t, warned, strings.Contains(log.String(), "weight 0 does not turn off this plugin's allocate hook"))
	}
}
