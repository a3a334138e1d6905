// Package sdk is what a Berth plugin in Go is written against.
//
// A plugin is a type with one or more hook methods, such as [Scorer]'s, and a
// manifest. [Define] joins the two, and [Register] makes the result the plugin
// of a WebAssembly module:
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o coolest.wasm
//
// The same [Plugin] value can be linked into a program that embeds Berth.
// Either way each instance takes one call at a time, so it may keep buffers in
// its fields without a lock.
package sdk

import (
	"context"
	"fmt"
	"io"

	"github.com/berth-scheduler/berth/abi"
)

// Manifest describes a plugin. [Define] fills in ABI and Hooks.
type Manifest = abi.Manifest

// The classes of plugin, as package abi defines them.
const (
	Pure      = abi.Pure
	Stateless = abi.Stateless
	Stateful  = abi.Stateful
)

// The normalizers that a manifest can ask the host for.
const (
	NormalizeMinMax = abi.NormalizeMinMax
	NormalizeMax    = abi.NormalizeMax
)

// Range holds the raw scores that map to 0 and to 1.
type Range = abi.Range

// Cause says why members left a candidate.
type Cause = abi.Cause

// The causes, as package abi defines them.
const (
	CauseReleased = abi.CauseReleased
	CauseExpired  = abi.CauseExpired
	CauseRemoved  = abi.CauseRemoved
	CauseAborted  = abi.CauseAborted
)

// A Configurer takes settings. Configure is called once on each instance,
// before any other hook, also when no settings were given.
type Configurer interface {
	Configure(c Config) error
}

// A Filter rejects candidates, or lowers their room.
type Filter interface {
	Filter(b *Batch, v *Verdicts) error
}

// A Scorer gives each candidate a score; higher is better. The scores start at
// 0. It returns [ErrAbstain] if it has no opinion on the request.
type Scorer interface {
	Score(b *Batch, scores []float64) error
}

// A Normalizer is a scorer that rewrites its raw scores, seeing all of them.
type Normalizer interface {
	Normalize(b *Batch, scores []float64) error
}

// A Picker puts members on candidates, or returns [Refuse].
type Picker interface {
	Pick(b *Batch, p *Picks) error
}

// A Shortlister is a picker whose settings decide how many of the best candidates it needs.
// It is asked once, after Configure, and its answer takes the place of the manifest's Shortlist.
type Shortlister interface {
	Shortlist() int
}

// An Allocator names what one member takes, beyond the request's demand, on
// the one candidate of the batch, or returns [Refuse].
type Allocator interface {
	Allocate(b *Batch) ([]Allocation, error)
}

// A PlacementListener is a stateful plugin that hears where members were placed.
type PlacementListener interface {
	Placed(b *Batch) error
}

// A ReleaseListener is a stateful plugin that hears which candidates members left.
type ReleaseListener interface {
	Released(b *Batch, cause Cause) error
}

// A Plugin is a manifest and a way to start instances. It comes from [Define],
// or from a WebAssembly module through package host.
type Plugin struct {
	Manifest Manifest
	// Start returns a new, configured instance.
	Start func(ctx context.Context, c Config) (*Instance, error)
}

// An Instance is a running plugin. It has the hooks that its manifest lists,
// and takes one call at a time.
type Instance struct {
	Filter            Filter
	Scorer            Scorer
	Normalizer        Normalizer
	Picker            Picker
	Allocator         Allocator
	PlacementListener PlacementListener
	ReleaseListener   ReleaseListener
	// Closer, if not nil, is closed when the instance is given up.
	Closer io.Closer
	// Shortlist, if not nil, takes the place of the manifest's.
	Shortlist *int
}

// Define makes a plugin of the type that create returns, with the hooks that
// the type has methods for. Each call of create must return a fresh value.
func Define[T any](m Manifest, create func() *T) Plugin {
	m.ABI = abi.Version
	_, _, m.Hooks = bind((*T)(nil))
	start := func(_ context.Context, c Config) (*Instance, error) {
		value := create()
		instance, configurer, _ := bind(value)
		configure := func(c Config) error { return c.Read() }
		if configurer != nil {
			configure = configurer.Configure
		}
		err := configure(c)
		if picker, ok := any(value).(Shortlister); ok && err == nil {
			instance.Shortlist = new(picker.Shortlist())
		}
		return instance, err
	}
	return Plugin{Manifest: m, Start: start}
}

func bind[T any](value *T) (in *Instance, c Configurer, hooks []abi.Hook) {
	in = new(Instance)
	as(value, &c)
	as(value, &in.Closer)
	// Every plugin is configured, if only to refuse settings that it has no use for.
	hooks = []abi.Hook{abi.HookConfigure}
	for _, bound := range []struct {
		hook abi.Hook
		has  bool
	}{
		{abi.HookFilter, as(value, &in.Filter)},
		{abi.HookScore, as(value, &in.Scorer)},
		{abi.HookNormalize, as(value, &in.Normalizer)},
		{abi.HookPick, as(value, &in.Picker)},
		{abi.HookAllocate, as(value, &in.Allocator)},
		{abi.HookPlaced, as(value, &in.PlacementListener)},
		{abi.HookReleased, as(value, &in.ReleaseListener)},
	} {
		if bound.has {
			hooks = append(hooks, bound.hook)
		}
	}
	return in, c, hooks
}

func as[T, I any](value *T, target *I) (ok bool) {
	*target, ok = any(value).(I)
	return ok
}

// Logf writes a line to the host's log, which limits the rate of such lines.
// In a native build it goes to the default logger of log/slog.
func Logf(level LogLevel, format string, args ...any) {
	logLine(level, fmt.Sprintf(format, args...))
}

// LogLevel is the severity of a line in the log.
type LogLevel = abi.LogLevel

// The log levels.
const (
	LogDebug = abi.LogDebug
	LogInfo  = abi.LogInfo
	LogWarn  = abi.LogWarn
	LogError = abi.LogError
)
