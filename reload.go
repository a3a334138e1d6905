package berth

import (
	"context"
	"errors"
	"reflect"

	"github.com/berth-scheduler/berth/engine"
)

// Reloaded tells what a reload did.
type Reloaded struct {
	// Started names, as "profile/plugin", the plugins that are new or changed.
	// The others have kept their instances, and what those remember.
	Started []string `json:"started"`
	// NeedsRestart lists the keys that differ from when the scheduler was made,
	// and whose new values are not in effect.
	NeedsRestart []string `json:"needs_restart"`
	// RolledBack is set if the configuration still has what was rolled back. Its policy has then not taken effect, but its other settings have.
	RolledBack bool `json:"rolled_back,omitempty"`
	// RollbackEnded is set if a rollback was in force, and the configuration's own policy has taken its place.
	RollbackEnded bool `json:"rollback_ended,omitempty"`
	// Stale lists the sources whose registries could not be reached. Each stands for the module that it named earlier.
	Stale []string `json:"stale,omitempty"`
}

// Reload reads the plugins' files and sources again, and the TOML file if the configuration
// came from one, and then does as [Scheduler.Reconfigure].
func (s *Scheduler) Reload(ctx context.Context) (Reloaded, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	config := s.asked
	if config.path != "" {
		var err error
		if config, err = ReadConfig(config.path); err != nil {
			return Reloaded{}, err
		}
	}
	return s.reconfigure(ctx, config, keepRollback)
}

// Reconfigure loads a configuration aside, and swaps it in at once. Decisions
// under way finish on the old plugins, and it returns when they have. On an
// error nothing changes. Candidates and reservations always stay.
func (s *Scheduler) Reconfigure(ctx context.Context, config Config) (Reloaded, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	return s.reconfigure(ctx, config, keepRollback)
}

func (s *Scheduler) reconfigure(ctx context.Context, config Config, rule rollbackRule) (Reloaded, error) {
	if len(config.Profiles) == 0 && len(s.asked.Profiles) > 0 {
		found := problems{path: config.path}
		found.add("profiles", errors.New("there is none, as in a file that is half written; keep at least one"))
		return Reloaded{}, found.err()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.open, cancel)()
	_, wasRolledBack := s.RolledBack()
	r, err := s.install(ctx, config, rule)
	if err != nil && s.open.Err() != nil {
		return Reloaded{}, engine.ErrClosed
	} else if err != nil {
		return Reloaded{}, err
	}
	r.NeedsRestart = []string{}
	_, r.RolledBack = s.RolledBack()
	r.RollbackEnded = wasRolledBack && !r.RolledBack
	if r.RollbackEnded {
		s.options.logger.Warn("the rollback has ended, and the policy in the configuration is live", "version", s.Version())
	}
	if config.CacheDir != s.first.CacheDir {
		r.NeedsRestart = append(r.NeedsRestart, "cache_dir")
	}
	r.NeedsRestart = appendChangedKeys(r.NeedsRestart, "server", &s.first.Server, &config.Server)
	r.NeedsRestart = appendChangedKeys(r.NeedsRestart, "gateway", s.first.Gateway, config.Gateway)
	r.NeedsRestart = appendChangedKeys(r.NeedsRestart, "kubernetes", s.first.Kubernetes, config.Kubernetes)
	r.NeedsRestart = appendChangedKeys(r.NeedsRestart, "etcd", s.first.Etcd, config.Etcd)
	return r, nil
}

// appendChangedKeys compares two tables, either of which may be absent, by the fields' toml tags.
func appendChangedKeys[T any](keys []string, table string, before, after *T) []string {
	if before == after {
		return keys
	}
	if before == nil || after == nil {
		return append(keys, table)
	}
	for field := range reflect.TypeFor[T]().Fields() {
		if !reflect.DeepEqual(reflect.ValueOf(*before).FieldByIndex(field.Index).Interface(), reflect.ValueOf(*after).FieldByIndex(field.Index).Interface()) {
			keys = append(keys, table+"."+field.Tag.Get("toml"))
		}
	}
	return keys
}
