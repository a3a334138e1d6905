// Package transfer takes the whole state out of the store that a configuration names, or puts it in.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/state/etcd"
	"github.com/berth-scheduler/berth/internal/state/store"
)

var errInKubernetes = errors.New("with [kubernetes], the cluster holds the state, so there is none to export or import")

func isInKubernetes(config berth.Config) bool {
	return config.Kubernetes != nil && !config.Kubernetes.GatewayOnly
}

func stateFile(config berth.Config) string {
	return filepath.Join(config.Server.StateDir, store.FileName)
}

// CheckReplaceable returns an error if a path has a file that is not an earlier backup.
func CheckReplaceable(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return nil
	} else if err != nil {
		return err
	}
	if _, err = store.ReadFile(path); errors.Is(err, store.ErrInUse) || store.IsDaemonsFile(path) {
		return fmt.Errorf("%s is a daemon's own state; name another file, and then use berth state import", path)
	} else if err != nil {
		return fmt.Errorf("%s exists, and is not a sound backup; name another file, or delete it first", path)
	}
	return nil
}

// Export returns the stored records, and changes nothing. It fails on a store that has never
// been used, because a wrong path or prefix would otherwise give a backup that is empty.
func Export(ctx context.Context, config berth.Config) (store.Records, error) {
	if isInKubernetes(config) {
		return store.Records{}, errInKubernetes
	}
	if config.Etcd != nil {
		return exportEtcd(ctx, config.Etcd)
	}
	records, err := readFile(stateFile(config))
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no state to export: %w; check state_dir", err)
	}
	return records, err
}

func exportEtcd(ctx context.Context, config *berth.EtcdConfig) (store.Records, error) {
	client, err := etcd.Connect(ctx, config)
	if err != nil {
		return store.Records{}, err
	}
	defer client.Close()
	if !client.HasState() {
		return store.Records{}, fmt.Errorf("there is no state to export: etcd has nothing under the prefix %q", config.Prefix)
	}
	return client.Load(ctx)
}

func readFile(path string) (store.Records, error) {
	records, err := store.ReadFile(path)
	if errors.Is(err, store.ErrInUse) {
		err = fmt.Errorf("%w; stop the daemon, or take a backup with GET /v1/backup", err)
	}
	return records, err
}

// ReadBackup checks a backup, and returns its records. If the path is [input.Stdin], it reads stdin instead.
func ReadBackup(path string, stdin io.Reader) (store.Records, error) {
	if path != input.Stdin {
		return readFile(path)
	}
	file, err := os.CreateTemp("", "berth-standard-input-") // bbolt reads only files
	if err != nil {
		return store.Records{}, err
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, stdin)
	if err := errors.Join(err, file.Close()); err != nil {
		return store.Records{}, err
	}
	return readFile(file.Name())
}

// Import stores all of the records or none. The store must be empty, and no daemon may be using it.
func Import(ctx context.Context, config berth.Config, records store.Records, logger hclog.Logger) error {
	if isInKubernetes(config) {
		return errInKubernetes
	}
	for _, name := range unknownQueues(config, records) {
		logger.Warn("the backup has work in a queue that the configuration lacks; add the queue before you start the daemon", "queue", name)
	}
	if config.Etcd == nil {
		s, err := store.Open(config.Server.StateDir, hclog.NewNullLogger()) // its lines are about a daemon's start
		if err != nil {
			return err
		}
		return fill(s, records, "move "+stateFile(config)+" away first")
	}
	client, err := etcd.Connect(ctx, config.Etcd)
	if err != nil {
		return err
	}
	defer client.Close()
	s, err := client.TakeAlone(ctx, logger)
	if err != nil {
		return err
	}
	return fill(s, records, fmt.Sprintf("choose another prefix than %q, or delete its keys first", config.Etcd.Prefix))
}

func unknownQueues(config berth.Config, records store.Records) []string {
	names := map[string]bool{}
	for _, r := range records.Reservations {
		names[r.Request.Queue] = true
	}
	for _, r := range records.Requests {
		if r.Request != nil {
			names[r.Request.Queue] = true
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(names)), func(name string) bool {
		_, known := config.Queues[name]
		return known || name == "" || name == engine.DefaultQueue
	})
}

// fill closes the store.
func fill(s store.Store, records store.Records, howToEmpty string) error {
	err := store.Import(s, records)
	if errors.Is(err, store.ErrNotEmpty) {
		err = fmt.Errorf("%w, so nothing was imported; %s", err, howToEmpty)
	}
	return errors.Join(err, s.Close())
}
