package daemon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/daemon/api"
	"github.com/berth-scheduler/berth/internal/guard"
	"github.com/berth-scheduler/berth/internal/input"
)

// A reading is what the files said when a reload was asked for.
type reading struct {
	sources
	refusal error
}

// sources is all that the loading of plugins depends on.
type sources struct {
	config  berth.Config
	modules map[string][sha256.Size]byte
}

// readConfig reads the TOML file, and watches it and each plugin that it names,
// also one that is yet to appear.
func (d *Daemon) readConfig() (berth.Config, error) {
	d.watcher.Forget()
	d.watcher.Note(d.path)
	config, err := input.Config(d.path)
	d.watcher.Note(moduleFiles(config)...)
	return config, err
}

func moduleFiles(config berth.Config) (paths []string) {
	for _, profile := range config.Profiles {
		entries := slices.Concat(profile.Filters, profile.Scorers)
		if profile.Picker != nil {
			entries = append(entries, *profile.Picker)
		}
		for _, e := range entries {
			paths = append(paths, filepath.Join(config.PluginDir, e.Plugin+".wasm"))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// noteSecrets watches the tokens and certificates, and returns who holds them.
func (d *Daemon) noteSecrets() []*guard.Access {
	all := []*guard.Access{d.access}
	if d.fronts != nil {
		all = append(all, d.fronts.access)
	}
	if d.kubernetes.holdsState() {
		all = append(all, d.kubernetes.access)
	}
	for _, access := range all {
		d.watcher.Note(access.Files()...)
	}
	return all
}

// checkProfilesInUse refuses a configuration that lacks a profile which only a restart can change.
func (d *Daemon) checkProfilesInUse(config berth.Config) (err error) {
	keep := func(user, profile string) {
		if _, kept := config.Profiles[profile]; !kept && err == nil {
			err = fmt.Errorf("%s: %s runs on the profile %s until a restart; keep it", d.path, user, profile)
		}
	}
	if d.fronts != nil {
		keep("the gateway", d.fronts.config.Profile)
	}
	if d.kubernetes.holdsState() {
		keep("the extender", d.kubernetes.config.Profile)
		keep("the placing of gangs", d.kubernetes.config.GangProfile)
	}
	return err
}

// reload returns once new tokens and certificates are in effect. The plugins follow.
func (d *Daemon) reload(cause string) *attempt { return d.reloader.ask(cause, d.readFiles) }

func (d *Daemon) readFiles() reading {
	config, err := d.readConfig()
	if err == nil {
		err = d.checkProfilesInUse(config)
	}
	// A new token or certificate counts even while the rest is refused.
	for _, access := range d.noteSecrets() {
		err = errors.Join(err, access.Refresh())
	}
	modules := map[string][sha256.Size]byte{}
	for _, path := range moduleFiles(config) {
		binary, _ := host.ReadFile(path) // loading says what is wrong with the file
		modules[path] = sha256.Sum256(binary)
	}
	return reading{sources{config, modules}, err}
}

// apply loads and swaps in the plugins of an attempt.
func (d *Daemon) apply(ctx context.Context, a *attempt) {
	defer d.metrics.Reloading()()
	reloaded, err := berth.Reloaded{}, a.refusal
	if err == nil {
		reloaded, err = d.scheduler.Reconfigure(ctx, a.config)
	}
	if err == nil || ctx.Err() == nil {
		a.outcome, a.err = d.conclude(a, reloaded, err), err
		return
	}
	if a.err = context.Cause(ctx); !errors.Is(a.err, errSuperseded) {
		a.err = api.ErrStopping
	}
	d.logger.Info("a reload was given up", "cause", a.cause, "because", a.err)
}

// conclude tells of a reload that has run to its end.
func (d *Daemon) conclude(a *attempt, reloaded berth.Reloaded, err error) api.Reload {
	outcome := api.Reload{Reloaded: berth.Reloaded{Started: []string{}, NeedsRestart: []string{}}}
	if outcome.Time, outcome.OK = time.Now().UTC(), err == nil; err != nil {
		outcome.Error = err.Error()
		d.logger.Error("reload refused; the last good plugins go on", "cause", a.cause, "error", err)
	} else {
		outcome.Reloaded = reloaded
		d.metrics.Track(d.scheduler.Plugins())
		if d.kubernetes.holdsState() {
			d.kubernetes.cluster.Reloaded(a.config.Profiles)
		}
		d.logger.Info("reloaded", "cause", a.cause, "started", outcome.Started)
	}
	if err == nil && d.seedsDigest() != d.seededFrom && !slices.Contains(outcome.NeedsRestart, "server.candidates") {
		outcome.NeedsRestart = append(outcome.NeedsRestart, "server.candidates")
	}
	if len(outcome.NeedsRestart) > 0 {
		d.logger.Warn("these settings need a restart to take effect", "keys", outcome.NeedsRestart)
	}
	d.metrics.Reloaded(err)
	d.lastReload.Store(&outcome)
	return outcome
}

// seedsDigest tells whether the candidates file, which only a start applies, has changed.
func (d *Daemon) seedsDigest() [sha256.Size]byte {
	content, _ := os.ReadFile(d.settings.Candidates) // none, or a missing one, counts as empty
	return sha256.Sum256(content)
}
