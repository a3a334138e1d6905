package daemon

import (
	"context"
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/api"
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

func (d *Daemon) reload(ctx context.Context, cause string) (api.Reload, error) {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	outcome := api.Reload{Reloaded: berth.Reloaded{Started: []string{}, NeedsRestart: []string{}}}
	config, err := d.readConfig()
	d.watcher.Note(d.access.Files()...)
	// A new token or certificate counts even while the rest is refused.
	if err = errors.Join(err, d.access.Refresh()); err == nil {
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
