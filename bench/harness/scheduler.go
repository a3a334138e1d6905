// Package harness holds what the benchmarks share: Berth's side, the clock and
// the workloads. It imports no peer, so modules whose Kubernetes versions
// conflict can both use it.
package harness

import (
	"context"
	"fmt"
	"testing"

	"github.com/berth-scheduler/berth"
)

// pluginDir is relative to a benchmark's package, where go test runs it.
const pluginDir = "../../bin/plugins"

// Config makes a profile the default one, and leaves every limit at its default.
func Config(profile berth.Profile) berth.Config {
	return berth.Config{PluginDir: pluginDir, Profiles: map[string]berth.Profile{"default": profile}}
}

// Open returns a scheduler that holds the candidates until the test ends.
func Open(tb testing.TB, profile berth.Profile, candidates ...berth.Candidate) *berth.Scheduler {
	tb.Helper()
	s, err := berth.New(tb.Context(), Config(profile))
	if err != nil {
		tb.Fatalf("%v\n(make build makes the plugins)", err)
	}
	tb.Cleanup(func() { Must(tb, s.Close()) })
	Must(tb, s.Put(candidates...))
	return s
}

// Place schedules a request, and holds the decision to [Placed].
func Place(ctx context.Context, s *berth.Scheduler, r berth.Request) (berth.Decision, error) {
	d, err := s.Schedule(ctx, r)
	return d, Placed(d, err)
}

// Placed returns an error unless a decision did all of its work: a refusal, or
// a plugin that was skipped, would pass for speed.
func Placed(d berth.Decision, err error) error {
	switch {
	case err != nil:
		return err
	case d.Status != berth.StatusPlaced:
		return fmt.Errorf("%s is %s: %s", d.Request, d.Status, d.Reason)
	case len(d.Warnings) > 0:
		return fmt.Errorf("%s was placed with warnings: %q", d.Request, d.Warnings)
	}
	return nil
}

// Must ends a test on an error. Without one, it is cheap enough for the clock.
func Must(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}
