// Package daemon puts together and runs berth serve.
package daemon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/daemon/api"
	"github.com/berth-scheduler/berth/internal/daemon/metrics"
	"github.com/berth-scheduler/berth/internal/daemon/replica"
	"github.com/berth-scheduler/berth/internal/daemon/watch"
	"github.com/berth-scheduler/berth/internal/guard"
	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/registry"
	"github.com/berth-scheduler/berth/internal/state/durable"
	"github.com/berth-scheduler/berth/internal/state/store"
)

// stopTimeout is how long requests under way get once the daemon is told to stop.
const stopTimeout = 30 * time.Second

// A Daemon has its state restored and its port bound.
type Daemon struct {
	path       string
	settings   berth.ServerConfig
	logger     hclog.Logger
	seededFrom [sha256.Size]byte

	seeds []input.Description
	// tokenConfig has the tokens in force, and the queues of the same file. It may be newer than the scheduler's configuration.
	tokenConfig berth.Config

	access    *guard.Access
	services  []service
	gateway   *gatewayServers // nil without a gateway
	watcher   *watch.Watcher
	metrics   *metrics.Metrics
	scheduler *berth.Scheduler
	closers   closers

	// The state is in Kubernetes, in etcd, or in a store of the daemon's own. The fields of the other two are nil.
	kubernetes *kubernetes // also set if only the gateway uses that table
	replica    *replica.Replica
	store      store.Store
	journal    *durable.Journal

	reloader   reloader
	announcing sync.Mutex
	stopping   chan struct{}   // closed when the daemon begins to stop
	serving    context.Context // ends drain_delay after that
	endServing context.CancelFunc
	lastReload atomic.Pointer[api.Reload]
	failureLog rate.Sometimes
}

// Check reports what is wrong with the daemon's own tables, without starting anything.
func Check(path string, config berth.Config) error {
	access, _, err := readServerFiles(path, config)
	if access != nil {
		err = errors.Join(err, inFile(path, access.SetNamedTokens(config.Tokens, config.Queues)))
	}
	k, kubernetesErr := newKubernetes(path, config, true, hclog.NewNullLogger())
	_, gatewayErr := newGatewayServers(path, config.Gateway, k, metrics.New(), hclog.NewNullLogger())
	return errors.Join(err, kubernetesErr, gatewayErr, checkEtcd(path, config), checkPorts(path, config))
}

// inTable says on each line of an error where it lies.
func inTable(path, table string, err error) error { return inFile(path+": "+table, err) }

// inFile is inTable for an error whose lines name their keys in full.
func inFile(path string, err error) error {
	if err == nil {
		return nil
	}
	place := path + ": "
	return errors.New(place + strings.ReplaceAll(err.Error(), "\n", "\n"+place))
}

func readServerFiles(path string, config berth.Config) (access *guard.Access, seeds []input.Description, err error) {
	s := config.Server
	access, err = guard.NewAccess(guard.Settings{Listen: s.Listen, TokenFile: s.TokenFile, TLSCert: s.TLSCert, TLSKey: s.TLSKey, Insecure: s.Insecure, NamedTokens: len(config.Tokens) > 0})
	err = inTable(path, "server", err)
	if s.Candidates != "" {
		var seedErr error
		seeds, seedErr = input.File(s.Candidates, nil, input.Descriptions)
		err = errors.Join(err, seedErr)
	}
	return access, seeds, err
}

// Start does all that can fail, the quick steps first.
func Start(ctx context.Context, path string, logger hclog.Logger) (_ *Daemon, err error) {
	d := &Daemon{path: path, logger: logger, metrics: metrics.New(), failureLog: rate.Sometimes{Interval: 10 * time.Second}}
	d.reloader.wake, d.stopping = make(chan struct{}, 1), make(chan struct{})
	d.serving, d.endServing = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			err = errors.Join(err, d.closers.close())
		}
	}()
	if d.watcher, err = watch.New(); err != nil {
		return nil, fmt.Errorf("watching files: %w", err)
	}
	d.closers = append(d.closers, d.watcher.Close)
	config, err := d.readConfig()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(checkEtcd(path, config), checkPorts(path, config)); err != nil {
		return nil, err
	}
	d.settings = config.Server
	d.seededFrom = d.seedsDigest()
	if d.access, d.seeds, err = readServerFiles(path, config); err != nil {
		return nil, err
	}
	if err := d.refreshTokens(config); err != nil {
		return nil, err
	}
	if d.kubernetes, err = newKubernetes(path, config, false, logger); err != nil {
		return nil, err
	}
	if d.gateway, err = newGatewayServers(path, config.Gateway, d.kubernetes, d.metrics, logger); err != nil {
		return nil, err
	}
	d.noteSecrets()
	if !d.kubernetes.holdsState() && config.Etcd == nil {
		if d.store, err = store.Open(d.settings.StateDir, logger); err != nil {
			return nil, err
		}
		d.closers = append(d.closers, d.store.Close)
	}
	listener, err := d.bind(ctx, "server.listen", d.settings.Listen)
	if err != nil {
		return nil, err
	}
	onRollback := berth.WithAutomaticRollbackHandler(func(berth.Rollback) { d.announcePlugins() })
	owner, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	fetcher := berth.WithFetcher(registry.NewFetcher(config.CacheDir, owner, logger))
	logger.Info("loading the plugins; each new one takes a few seconds to compile")
	if d.scheduler, err = berth.New(ctx, config, berth.WithLogger(logger), berth.WithObserver(d.metrics.Observer()), onRollback, fetcher); err != nil {
		return nil, err
	}
	d.closers = append(d.closers, d.scheduler.Close)
	if err := d.startParts(ctx, config); err != nil {
		return nil, err
	}
	own := httpService(d.newHTTPServer(d.api(), d.access, d.settings.ReadTimeout))
	own.key, own.listener = "server.listen", listener
	d.services = append(d.services, own)
	return d, nil
}

func (d *Daemon) startParts(ctx context.Context, config berth.Config) error {
	d.metrics.Watch(d.scheduler)
	if d.kubernetes.holdsState() {
		if err := d.startKubernetes(ctx, config); err != nil {
			return err
		}
		if err := d.startWebhook(ctx); err != nil {
			return err
		}
	}
	if d.gateway != nil {
		if err := d.startGateway(ctx); err != nil {
			return err
		}
	}
	switch { // last, so that the start takes nothing from the time to renew a lease
	case config.Etcd != nil:
		return d.startReplica(ctx, config)
	case d.store != nil:
		return d.restore()
	}
	return nil
}

// Run serves until the context ends, lets the requests under way finish, and
// frees the daemon. It reloads for each signal.
func (d *Daemon) Run(ctx context.Context, reloads <-chan os.Signal) error {
	background, stopBackground := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	tasks.Go(func() { d.watcher.Run(background, func() { d.reload("a file changed") }) })
	tasks.Go(func() { d.reloader.run(background, d.apply) })
	tasks.Go(func() { d.tend(background, reloads) })
	// The mirror stays current for as long as the extender answers.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	if d.kubernetes.holdsState() {
		tasks.Go(func() { d.kubernetes.cluster.Run(serving) })
	}

	failed := make(chan error, len(d.services))
	for _, s := range d.services {
		go func() { failed <- s.serve(s.listener) }()
		d.logger.Info("listening", "address", s.listener.Addr().String(), "key", s.key)
	}
	if warning := d.access.Warning(); warning != "" {
		d.logger.Warn(warning)
	}
	if d.replica != nil {
		d.replica.Join()
	}

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	err = errors.Join(err, d.drain())
	stopBackground()
	stopServing()
	tasks.Wait()
	return errors.Join(err, d.closers.close())
}

func (d *Daemon) api() http.Handler {
	backend := api.Backend{
		Scheduler: d.scheduler, Access: d.access, Metrics: d.metrics, Settings: d.settings, Logger: d.logger,
		Reload:     func() (api.Reload, error) { return d.reload("asked over HTTP").wait(d.stopping) },
		LastReload: d.lastReload.Load,
		RollBack:   d.rollBack, UndoRollback: d.undoRollback,
		Ready: d.ready,
		State: api.State{Journal: d.journal, Store: d.store, Serving: d.serving},
	}
	if d.journal != nil {
		backend.Queue = d.journal.Queue()
	} else if d.kubernetes.holdsState() {
		backend.Queue = d.kubernetes.cluster.Queue()
	}
	if d.replica != nil {
		backend.Replicas = d.replica
	}
	if d.gateway != nil {
		backend.Endpoints = d.gateway.router.Endpoints
	}
	return api.New(backend)
}

// ready returns why the daemon should be sent no work, if it should not.
func (d *Daemon) ready() error {
	select {
	case <-d.stopping:
		return api.ErrStopping
	default:
	}
	switch {
	case d.kubernetes.holdsState():
		return d.kubernetes.cluster.Ready()
	case d.replica != nil:
		return d.replica.Ready()
	case d.journal.Failing():
		return errors.New("the last write to the store failed")
	}
	return nil
}

// tend reloads on a signal, and ends leases on time when no request comes to do so.
func (d *Daemon) tend(ctx context.Context, reloads <-chan os.Signal) {
	expiry := time.NewTicker(time.Second)
	defer expiry.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-expiry.C:
			d.scheduler.Expire()
		case <-reloads:
			d.reload("SIGHUP")
		}
	}
}

func (d *Daemon) drain() error {
	d.logger.Info("stopping")
	close(d.stopping)
	if d.gateway != nil {
		d.gateway.extProc.Drain()
	}
	time.Sleep(d.settings.DrainDelay)
	d.endServing()
	if d.gateway != nil {
		d.gateway.router.Drain()
	}
	if d.replica != nil {
		d.replica.Resign()
	}
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	var stopping errgroup.Group
	for _, s := range d.services {
		stopping.Go(func() error { return s.shutdown(ctx) })
	}
	return stopping.Wait()
}
