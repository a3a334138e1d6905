package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/daemon/replica"
	"github.com/berth-scheduler/berth/internal/state/decisionlog"
	"github.com/berth-scheduler/berth/internal/state/durable"
	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/queue"
)

// closers undo the steps of a start, the last one first.
type closers []func() error

func (c closers) close() (err error) {
	for _, closer := range slices.Backward(c) {
		err = errors.Join(err, closer())
	}
	return err
}

// restore takes over the state in state_dir.
func (d *Daemon) restore() error {
	stored, err := d.store.Load()
	if err != nil {
		return fmt.Errorf("%s: %w", d.settings.StateDir, err)
	}
	state := durable.NewCopy(d.scheduler)
	if err := state.Replace(stored); err != nil {
		return err
	}
	journal, stop, err := d.takeOver(state, d.store, nil)
	if err != nil {
		return err
	}
	d.seeds = nil // only a replica needs them again
	d.journal, d.closers = journal, append(d.closers, stop)
	candidates, reservations := d.scheduler.Size()
	d.logger.Info("restored", "candidates", candidates, "reservations", reservations)
	return nil
}

// startReplica reads the state in etcd. The daemon takes that over whenever it becomes the leader.
func (d *Daemon) startReplica(ctx context.Context, config berth.Config) (err error) {
	if d.settings.DecisionLog != "" {
		if err := decisionlog.Check(d.settings.DecisionLog); err != nil {
			return fmt.Errorf("%s: server.decision_log: %w", d.path, err)
		}
	}
	d.replica, err = replica.Start(ctx, replica.Options{
		Config: config.Etcd, Scheduler: d.scheduler, Digests: d.digests(config), Logger: d.logger, TakeOver: d.takeOver,
	})
	if err != nil {
		return inTable(d.path, "etcd", err)
	}
	d.closers = append(d.closers, d.replica.Close)
	d.metrics.WatchReplica(d.replica.Gauges)
	return nil
}

func (d *Daemon) digests(config berth.Config) replica.Digests {
	return replica.DigestsOf(config, d.seededFrom, d.scheduler.Plugins())
}

// checkEtcd reports what is wrong with the [etcd] table, if there is one.
func checkEtcd(path string, config berth.Config) error {
	if config.Etcd == nil {
		return nil
	}
	err := replica.Check(config.Etcd)
	if config.Server.TLSCert != "" && strings.HasPrefix(config.Etcd.Advertise, "http://") {
		err = errors.Join(err, errors.New("advertise begins with http://, but server.tls_cert makes this replica speak only TLS; write https://"))
	}
	return inTable(path, "etcd", err)
}

// takeOver starts all that runs while this daemon is the one that changes the state.
func (d *Daemon) takeOver(state *durable.Copy, s store.Store, events []queue.Event) (_ *durable.Journal, stop func() error, err error) {
	isShared := d.store == nil
	journal, err := durable.Open(state, durable.Options{Store: s, Shared: isShared, Events: events, Seeds: d.seeds, Written: d.written, Logger: d.logger})
	if err != nil && isShared {
		return nil, nil, err
	} else if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", d.settings.StateDir, err)
	}
	started := closers{d.metrics.WatchQueue(journal.Queue())}
	if d.settings.DecisionLog != "" {
		log := decisionlog.New(d.settings.DecisionLog, d.settings.DecisionLogSize, d.logger)
		if isShared { // no replica serves until this one does
			log.StartInBackground(d.scheduler)
		} else if err := log.Start(d.scheduler); err != nil {
			journal.Close()
			return nil, nil, errors.Join(fmt.Errorf("%s: server.decision_log: %w", d.path, err), started.close())
		}
		started = append(started, d.metrics.WatchLog(log.Lost), log.Close)
	}
	ctx, stopReporting := context.WithCancel(context.Background())
	var reporting sync.WaitGroup
	reporting.Go(func() { d.reportLostCandidates(ctx) })
	journal.Start() // last, so that the start takes nothing from the time to renew a lease
	return journal, append(started, func() error {
		journal.Close()
		stopReporting()
		reporting.Wait()
		return nil
	}).close, nil
}

func (d *Daemon) written(w durable.Write) {
	d.metrics.Written(w)
	if w.Err != nil && w.Records > 0 && d.store != nil { // a replica says why it has stepped down
		d.failureLog.Do(func() { d.logger.Error("a write to the store failed; its changes were undone", "error", w.Err) })
	}
}
