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
	"github.com/berth-scheduler/berth/internal/api"
	"github.com/berth-scheduler/berth/internal/guard"
	"github.com/berth-scheduler/berth/internal/input"
)

// readConfig reads the TOML file, and watches it and each plugin that it names,
// also one that is yet to appear.
func (d *Daemon) readConfig() (berth.Config, error) {
	d.watcher.Forget()
	d.watcher.Note(d.path)
	config, err := input.Config(d.path)
	for _, profile := range config.Profiles {
		entries := slices.Concat(profile.Filters, profile.Scorers)
		if profile.Picker != nil {
			entries = append(entries, *profile.Picker)
		}
		for _, e := range entries {
			d.watcher.Note(filepath.Join(config.PluginDir, e.Plugin+".wasm"))
		}
	}
	return config, err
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

func (d *Daemon) reload(ctx context.Context, cause string) (api.Reload, error) {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	outcome := api.Reload{Reloaded: berth.Reloaded{Started: []string{}, NeedsRestart: []string{}}}
	config, err := d.readConfig()
	if err == nil {
		err = d.checkProfilesInUse(config)
	}
	// A new token or certificate counts even while the rest is refused.
	for _, access := range d.noteSecrets() {
		err = errors.Join(err, access.Refresh())
	}
	if err == nil {
		var reloaded berth.Reloaded
		if reloaded, err = d.scheduler.Reconfigure(ctx, config); err == nil {
			outcome.Reloaded = reloaded
		}
	}
	if outcome.Time, outcome.OK = time.Now().UTC(), err == nil; err != nil {
		outcome.Error = err.Error()
		d.logger.Error("reload refused; the last good plugins go on", "cause", cause, "error", err)
	} else {
		d.metrics.Track(d.scheduler.Plugins())
		if d.kubernetes.holdsState() {
			d.kubernetes.cluster.Reloaded(config.Profiles)
		}
		d.logger.Info("reloaded", "cause", cause, "started", outcome.Started)
	}
	if err == nil && d.seedsDigest() != d.seededFrom && !slices.Contains(outcome.NeedsRestart, "server.candidates") {
		outcome.NeedsRestart = append(outcome.NeedsRestart, "server.candidates")
	}
	if len(outcome.NeedsRestart) > 0 {
		d.logger.Warn("these settings need a restart to take effect", "keys", outcome.NeedsRestart)
	}
	d.metrics.Reloaded(err)
	d.lastReload.Store(&outcome)
	return outcome, err
}

// seedsDigest tells whether the candidates file, which only a start applies, has changed.
func (d *Daemon) seedsDigest() [sha256.Size]byte {
	content, _ := os.ReadFile(d.settings.Candidates) // none, or a missing one, counts as empty
	return sha256.Sum256(content)
}
