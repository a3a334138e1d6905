package host_test

import (
	"bytes"
	"sync"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/sdk"
)

func load(t testing.TB, h *host.Host, binary []byte, limits host.Limits) *host.Module {
	t.Helper()
	m, err := h.Load(t.Context(), "guest", binary, limits)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	return m
}

func start(t testing.TB, definition sdk.Plugin, config string) *engine.Plugin {
	t.Helper()
	p, err := engine.NewPlugin(t.Context(), definition.Manifest.Name, definition, sdk.Config(config))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Close()) })
	return p
}

// A rig is an engine with two candidates, and a guest in each role that it has a hook for.
type rig struct {
	*engine.Engine
	t      *testing.T
	module *host.Module
	plugin *engine.Plugin
}

func newRig(t *testing.T, m *host.Module, observer engine.Observer) rig {
	t.Helper()
	r := rig{engine.New(engine.Options{Observer: observer}), t, m, start(t, m.Plugin(), "")}
	require.NoError(t, r.SetProfiles(map[string]engine.Profile{"default": engine.Alone(r.plugin)}))
	require.NoError(t, r.Put(engine.Candidate{ID: "a"}, engine.Candidate{ID: "b"}))
	return r
}

func run(t *testing.T, binary []byte, limits host.Limits) rig {
	t.Helper()
	return newRig(t, load(t, host.New(host.Options{}), binary, limits), engine.Observer{})
}

func (r rig) plain() error {
	_, err := r.Schedule(r.t.Context(), engine.Request{ID: "plain"}, engine.DryRun())
	return err
}

func (r rig) marked(mark string) error {
	_, err := r.Schedule(r.t.Context(), engine.Request{ID: "marked", Labels: map[string]string{"mark": mark}}, engine.DryRun())
	return err
}

func requireFault(t *testing.T, err error, kind sdk.FaultKind) sdk.Fault {
	t.Helper()
	var fault *sdk.Fault
	require.ErrorAs(t, err, &fault)
	require.Equal(t, kind, fault.Kind, fault.Message)
	return *fault
}

type recordedLog struct {
	mu    sync.Mutex
	lines bytes.Buffer
}

func (l *recordedLog) logger() hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Output: &l.lines, Mutex: &l.mu, Level: hclog.Debug})
}

// take returns what was logged since it was last called.
func (l *recordedLog) take() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.lines.Reset()
	return l.lines.String()
}
