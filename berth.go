// Package berth embeds a scheduler whose policies are WebAssembly plugins.
//
// [Open] makes a [Scheduler] from a TOML file, and [New] from Go values. Give it
// candidates with Put, ask it with Schedule, and give room back with Release.
// To let requests wait for room, call [Scheduler.OpenQueue].
package berth

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/diagnostics/toslog"
	"github.com/berth-scheduler/berth/queue"
	"github.com/berth-scheduler/berth/sdk"
)

// A Scheduler is an engine with the plugins of a configuration loaded into it.
// It is safe for concurrent use.
type Scheduler struct {
	engine  *engine.Engine
	options options
	host    *host.Host
	// policies runs the plugins of [queueing]. It has no candidates.
	policies *engine.Engine

	first Config
	// open ends with Close, and with it the loading that Close would wait for.
	open    context.Context
	endOpen context.CancelFunc

	// These two change only under changing. The first of the engines is the scheduler's own, and the others are its siblings.
	running atomic.Pointer[version]
	engines atomic.Pointer[[]*engine.Engine]

	changing       sync.Mutex
	asked          Config // the latest that was accepted
	history        history
	firstFilters   map[*engine.Engine][]engine.Filter // of the sibling that a driven queue runs on
	runningShadows []*engine.Engine

	// background has the goroutines of shadows and of automatic rollbacks. A scheduler without those has none.
	background          sync.WaitGroup
	faulted             chan struct{}
	startWatchingFaults func()

	// queueing is taken after changing. It is a lock of its own so that a queue can open while a reload compiles.
	queueing   sync.Mutex
	queueRules queue.Config
	queue      *Queue   // nil unless one is open
	standby    *Standby // likewise
	hasMachine bool
}

// An Option changes how a [Scheduler] is made.
type Option func(*options)

type options struct {
	engine   engine.Options
	logger   hclog.Logger
	builtins map[string]sdk.Plugin
	noCache  bool
	host     *host.Host
	fetcher  Fetcher
	// rolledBack hears of automatic rollbacks.
	rolledBack func(Rollback)
}

// WithLogger sends the scheduler's log, and that of its plugins, to a logger.
// Without it nothing is logged.
func WithLogger(l hclog.Logger) Option { return func(o *options) { o.logger = l } }

// WithSlog is [WithLogger] for a logger of log/slog.
func WithSlog(l *slog.Logger) Option { return WithLogger(toslog.New(l)) }

// WithSeed makes the random choices of plugins repeat from run to run.
func WithSeed(seed uint64) Option { return func(o *options) { o.engine.Seed = &seed } }

// WithClock replaces the clock for leases, the age of metrics and plugins.
func WithClock(now func() time.Time) Option { return func(o *options) { o.engine.Now = now } }

// WithObserver has an observer told of decisions, calls, clamps and faults.
func WithObserver(observer Observer) Option { return func(o *options) { o.engine.Observer = observer } }

// WithoutCache writes no compiled code to disk, so each start compiles again.
func WithoutCache() Option { return func(o *options) { o.noCache = true } }

// WithHost loads WebAssembly plugins into a host that several schedulers may share, so
// that a module is compiled once for all. The host's cache and logger then apply.
func WithHost(h *host.Host) Option { return func(o *options) { o.host = h } }

// WithJournal has a function told of each change, as [engine.Options] describes.
func WithJournal(journal func([]engine.Change)) Option {
	return func(o *options) { o.engine.Journal = journal }
}

// WithBuiltin lets a configuration name a native plugin of the program's own as
// "builtin:NAME", with the name from its manifest.
func WithBuiltin(p sdk.Plugin) Option { return func(o *options) { o.builtins[p.Manifest.Name] = p } }

// Open reads a TOML file, and makes a scheduler as [New] does.
func Open(ctx context.Context, path string, opts ...Option) (*Scheduler, error) {
	config, err := ReadConfig(path)
	if err != nil {
		return nil, err
	}
	return New(ctx, config, opts...)
}

// New loads the plugins that the configuration names, side by side. Its error
// tells of all that is wrong, a line each. The context bounds only the loading.
func New(ctx context.Context, config Config, opts ...Option) (*Scheduler, error) {
	s := &Scheduler{first: config, options: options{builtins: map[string]sdk.Plugin{}}}
	for _, p := range Builtins() {
		WithBuiltin(p)(&s.options)
	}
	for _, option := range opts {
		option(&s.options)
	}
	s.options.logger = cmp.Or(s.options.logger, hclog.NewNullLogger())
	s.faulted, s.startWatchingFaults = make(chan struct{}, 1), sync.OnceFunc(func() { s.background.Go(s.watchFaults) })
	s.options.engine.Observer = s.signalFaults(withFaultLog(s.options.engine.Observer, s.options.logger))
	s.engine = engine.New(s.options.engine)
	s.policies = engine.New(engine.Options{Seed: s.options.engine.Seed, Now: s.options.engine.Now, Observer: s.options.engine.Observer})
	s.host = s.options.host
	if s.host == nil {
		sandbox := host.Options{Logger: s.options.logger}
		if !s.options.noCache {
			sandbox.CacheDir = cmp.Or(config.CacheDir, DefaultCacheDir())
		}
		s.host = host.New(sandbox)
	}
	s.running.Store(new(version))
	s.engines.Store(&[]*engine.Engine{s.engine})
	s.open, s.endOpen = context.WithCancel(context.Background())
	if _, err := s.install(ctx, config, keepRollback); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// DefaultCacheDir is where compiled code is kept unless a configuration says
// otherwise. It is empty if the user has no cache folder.
func DefaultCacheDir() string {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "berth")
}

// Close waits for the decisions under way, and frees the plugins. A reload under way is given up.
func (s *Scheduler) Close() error {
	s.endOpen()
	defer s.background.Wait()
	s.changing.Lock()
	defer s.changing.Unlock()
	s.queueing.Lock()
	s.closeQueue()
	s.closeStandby()
	s.queueing.Unlock()
	for _, e := range *s.engines.Load() {
		e.Close()
	}
	s.policies.Close()
	running := s.running.Load()
	plugins := slices.Concat(running.plugins, s.history.plugins())
	s.running.Store(&version{config: running.config})
	s.history = history{}
	return closeAllBut(plugins, nil, nil)
}

// Sibling returns an engine with candidates, reservations and events of its own, and no
// journal. It shares the scheduler's plugins, follows its reloads, and closes with it.
func (s *Scheduler) Sibling() (*engine.Engine, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	e := s.addSibling()
	return e, s.configure(context.Background(), e, s.running.Load())
}

func (s *Scheduler) addSibling() *engine.Engine {
	o, engines := s.options.engine, *s.engines.Load()
	o.Journal, o.SerialsAfter = nil, int64(len(engines))<<48
	e := engine.New(o)
	s.engines.Store(new(append(slices.Clip(engines), e)))
	return e
}

func (s *Scheduler) now() time.Time {
	if now := s.options.engine.Now; now != nil {
		return now()
	}
	return time.Now()
}
