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
	"github.com/berth-scheduler/berth/internal/input"
)

// A fileSnapshot is what was read from disk when a reload was requested. If readErr is set,
// the reload is refused.
type fileSnapshot struct {
	pluginInputs
	readErr error
}

// pluginInputs is everything that loading the plugins depends on: the configuration, and the
// digest of each module by path.
type pluginInputs struct {
	config  berth.Config
	modules map[string][sha256.Size]byte
}

// readConfig reads the TOML file. It starts watching that file and every plugin file that it
// names, including those that don't exist yet.
func (d *Daemon) readConfig() (berth.Config, error) {
	d.watcher.Forget()
	d.watcher.Note(d.path)
	config, err := input.Config(d.path)
	d.watcher.Note(moduleFiles(config)...)
	return config, err
}

func moduleFiles(config berth.Config) (paths []string) {
	var entries []berth.Entry
	if q := config.Queueing; q != nil {
		entries = slices.Concat(q.Order, q.Protect, q.Victims)
	}
	for _, profile := range config.Profiles {
		entries = append(append(entries, profile.Filters...), profile.Scorers...)
		if profile.Picker != nil {
			entries = append(entries, *profile.Picker)
		}
	}
	for _, e := range entries {
		if e.Source == "" {
			paths = append(paths, filepath.Join(config.PluginDir, e.Plugin+".wasm"))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// A secret is read from files, and read again when they change.
type secret interface {
	Files() []string
	Refresh() error
}

// noteSecrets starts watching the files of tokens, keys and certificates, and returns what reads them.
func (d *Daemon) noteSecrets() []secret {
	all := []secret{d.access}
	if d.gateway != nil {
		all = append(all, d.gateway.access)
		for _, key := range d.gateway.router.Keys() {
			all = append(all, key)
		}
	}
	if d.kubernetes.holdsState() {
		all = append(all, d.kubernetes.access)
		if d.kubernetes.webhookAccess != nil {
			all = append(all, d.kubernetes.webhookAccess)
		}
	}
	for _, s := range all {
		d.watcher.Note(s.Files()...)
	}
	return all
}

// checkProfilesInUse refuses a configuration that drops a profile used by the gateway or by
// Kubernetes. Those parts choose their profiles at startup, and cannot switch until a restart.
func (d *Daemon) checkProfilesInUse(config berth.Config) (err error) {
	mustKeep := func(user, profile string) {
		if _, kept := config.Profiles[profile]; !kept && err == nil {
			err = fmt.Errorf("%s: %s runs on the profile %s until a restart; keep it", d.path, user, profile)
		}
	}
	if d.gateway != nil {
		mustKeep("the gateway", d.gateway.config.Profile)
		if prefill := d.gateway.config.PrefillProfile; prefill != "" {
			mustKeep("the gateway", prefill)
		}
	}
	if d.kubernetes.holdsState() {
		mustKeep("the extender", d.kubernetes.config.Profile)
		mustKeep("the placing of gangs", d.kubernetes.config.GangProfile)
	}
	return err
}

// reload requests a reload. New tokens and certificates are in effect when it returns. The
// plugins are loaded in the background; call wait on the result for the outcome.
func (d *Daemon) reload(cause string) *reloadAttempt { return d.reloader.request(cause, d.readFiles) }

func (d *Daemon) readFiles() fileSnapshot {
	config, err := d.readConfig()
	if err == nil {
		err = d.checkProfilesInUse(config)
	}
	// A new token or certificate takes effect even if the rest of the configuration is
	// refused.
	for _, s := range d.noteSecrets() {
		err = errors.Join(err, s.Refresh())
	}
	err = errors.Join(err, d.refreshTokens(config))
	modules := map[string][sha256.Size]byte{}
	for _, path := range moduleFiles(config) {
		binary, _ := host.ReadFile(path) // loading the plugin reports any error
		modules[path] = sha256.Sum256(binary)
	}
	return fileSnapshot{pluginInputs{config, modules}, err}
}

// apply loads and swaps in the plugins of an attempt.
func (d *Daemon) apply(ctx context.Context, a *reloadAttempt) {
	defer d.metrics.Reloading()()
	reloaded, err := berth.Reloaded{}, a.readErr
	if err == nil {
		reloaded, err = d.scheduler.Reconfigure(ctx, a.config)
	}
	if err == nil || ctx.Err() == nil {
		a.outcome, a.err = d.recordOutcome(a.cause, reloaded, err), err
		return
	}
	a.err = context.Cause(ctx)
	if !errors.Is(a.err, errSuperseded) {
		a.err = api.ErrStopping
	}
	d.logger.Info("a reload was given up", "cause", a.cause, "because", a.err)
}

// recordOutcome logs and counts a reload that succeeded or was refused, and stores it as the
// last reload. It is not called for a cancelled one.
func (d *Daemon) recordOutcome(cause string, reloaded berth.Reloaded, err error) api.Reload {
	outcome := api.Reload{Reloaded: berth.Reloaded{Started: []string{}, NeedsRestart: []string{}}}
	outcome.Time, outcome.OK = time.Now().UTC(), err == nil
	if err != nil {
		outcome.Error = err.Error()
		d.logger.Error("reload refused; the last good plugins go on", "cause", cause, "error", err)
	} else {
		outcome.Reloaded = reloaded
		d.announcePlugins()
		d.logger.Info("reloaded", "cause", cause, "started", outcome.Started, "version", d.scheduler.Version())
	}
	if reloaded.RolledBack {
		d.logger.Warn("the files still have what was rolled back, so the rollback stays in force and no change to their policy applies; correct them, or run berth rollback --undo")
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

// announcePlugins tells the daemon's other parts what runs now, after a reload or a rollback.
func (d *Daemon) announcePlugins() {
	d.announcing.Lock()
	defer d.announcing.Unlock()
	config, plugins := d.scheduler.Config(), d.scheduler.Plugins()
	d.metrics.Track(plugins)
	if d.kubernetes.holdsState() {
		d.kubernetes.cluster.Reloaded(config)
	}
	if d.gateway != nil {
		d.gateway.router.Reloaded(plugins)
	}
	if d.replica != nil {
		d.replica.SetDigests(d.digests(config))
	}
}

// seedsDigest returns the digest of the candidates file. That file is applied only at startup,
// so a changed digest means that a restart is needed.
func (d *Daemon) seedsDigest() [sha256.Size]byte {
	content, _ := os.ReadFile(d.settings.Candidates) // a file that is not configured or is missing counts as empty
	return sha256.Sum256(content)
}
