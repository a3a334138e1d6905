// Package simulate replays a trace through the real engine, on a virtual clock,
// once for each of several profiles.
package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"
	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/input/trace"
)

// Options say what to compare. The first profile stands for today's policy.
type Options struct {
	Profiles []string
	Seed     uint64
	// Queue lets a request that doesn't fit wait for room.
	Queue bool
	// Events keeps the queue's events.
	Events  bool
	Against *Against
	Logger  hclog.Logger
	// Host, if set, compiles each module once for all replays.
	Host *host.Host
	// Fetcher, if set, gets the plugins that come from a registry.
	Fetcher berth.Fetcher
}

// Against is a second configuration. Its replay has the last of the profiles, and the other replay has the first.
type Against struct {
	Config berth.Config
	// Names tell the two replays apart.
	Names [2]string
}

// A Simulation has its plugins loaded. It is run once, and is to be closed.
type Simulation struct {
	Options
	trace   trace.Trace
	survey  survey
	replays []*replay
}

// New checks the trace against the configuration, and loads the plugins.
func New(ctx context.Context, config berth.Config, t trace.Trace, o Options) (*Simulation, error) {
	s := &Simulation{Options: o, trace: t}
	configs := []berth.Config{config}
	if a := o.Against; a != nil {
		first, last := o.Profiles[0], o.Profiles[len(o.Profiles)-1]
		s.replays = []*replay{s.newReplay(a.Names[0]+":"+first, first, config), s.newReplay(a.Names[1]+":"+last, last, a.Config)}
		configs = append(configs, a.Config)
	} else {
		for _, name := range o.Profiles {
			s.replays = append(s.replays, s.newReplay(name, name, config))
		}
	}
	s.survey = takeSurvey(t, configs, o.Profiles[0])
	if s.survey.requests == 0 {
		return nil, errors.New("the trace has no requests, so there is nothing to replay")
	}
	if s.survey.candidates == 0 {
		return nil, errors.New("the trace has no candidates, so nothing could be placed")
	}
	for i, r := range s.replays {
		if err := r.checkNames(); err != nil && o.Against != nil {
			return nil, fmt.Errorf("%s: %w", o.Against.Names[i], err)
		} else if err != nil {
			return nil, err
		}
	}
	if err := s.loadAll(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// checkNames returns an error if the replay's configuration lacks a profile or a queue that is needed.
func (r *replay) checkNames() error {
	defined := "it has none"
	if len(r.config.Profiles) > 0 {
		defined = "its profiles are: " + strings.Join(slices.Sorted(maps.Keys(r.config.Profiles)), ", ")
	}
	if _, ok := r.config.Profiles[r.profile]; !ok {
		return fmt.Errorf("the configuration has no profile %.100q; %s", r.profile, defined)
	}
	for _, name := range slices.Sorted(maps.Keys(r.survey.named)) {
		if _, ok := r.config.Profiles[name]; !ok {
			return fmt.Errorf("the request %.100q names the profile %.100q, which the configuration lacks; %s", r.survey.named[name], name, defined)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.survey.queues)) {
		if _, ok := r.config.Queues[name]; !ok && name != "" && name != engine.DefaultQueue {
			return fmt.Errorf("the request %.100q names the queue %.100q, which the configuration lacks; add the table [%.120s]", r.survey.queues[name], name, toml.Key{"queues", name}.String())
		}
	}
	return nil
}

// loadAll gives each replay a scheduler. The rival has one of its own, so
// that its stateful plugins hear of the first profile's placements and no others.
func (s *Simulation) loadAll(ctx context.Context) error {
	var loading sync.WaitGroup
	errs := make([]error, len(s.replays)+1)
	load := func(i int, into **berth.Scheduler, like *replay, waits bool, options ...berth.Option) {
		config := like.config
		config.Profiles, config.Queueing = maps.Clone(config.Profiles), nil
		maps.DeleteFunc(config.Profiles, func(name string, _ berth.Profile) bool { return name != like.profile && s.survey.named[name] == "" })
		for name, profile := range config.Profiles { // a replay shows what one policy does, and not a mix
			profile.Shadow, profile.Canary = "", berth.Canary{}
			config.Profiles[name] = profile
		}
		if waits {
			config.Queueing = forReplay(like.config.Queueing)
		}
		if s.trace.Log == nil {
			config.MetricsTTL = 0 // a file of candidates shows one moment, and nothing renews its metrics
		}
		options = append(options, berth.WithHost(s.Host), berth.WithFetcher(s.Fetcher), berth.WithSeed(s.Seed), berth.WithLogger(s.Logger))
		loading.Go(func() { *into, errs[i] = berth.New(ctx, config, options...) })
	}
	for i, r := range s.replays {
		load(i, &r.scheduler, r, s.Queue, berth.WithClock(r.clock), berth.WithObserver(r.costs.observer()))
	}
	first := s.replays[0]
	if len(s.replays) > 1 && s.Against == nil { // two configurations may differ in who goes next, which a dry run cannot show
		first.rival = newRival(first.profile, s.replays[1].profile, &first.ranking)
		load(len(s.replays), &first.rival.scheduler, s.replays[1], false, berth.WithClock(first.clock))
	}
	loading.Wait()
	err := cmp.Or(errs...)
	if err == nil && first.rival != nil {
		first.rival.follow(first.scheduler)
	}
	return err
}

// Steps is how often Run will report progress.
func (s *Simulation) Steps() int { return s.survey.requests * len(s.replays) }

// Run replays the profiles side by side, each on a processor of its own.
func (s *Simulation) Run(ctx context.Context, step func()) (Result, error) {
	result := Result{
		Seed: s.Seed, Requests: s.survey.requests, Candidates: s.survey.candidates, Queue: s.Queue, Timed: s.survey.timed(), Departures: s.survey.departures,
		OwnProfile: s.survey.ownProfile, Log: s.trace.Log, Profiles: make([]Profile, len(s.replays)),
	}
	if s.Queue {
		result.SizeResource = s.survey.scarcest
	}
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(runtime.GOMAXPROCS(0))
	for i, r := range s.replays {
		running.Go(func() (err error) {
			result.Profiles[i], err = r.run(ctx, step)
			return err
		})
	}
	err := running.Wait()
	if rival := s.replays[0].rival; rival != nil {
		result.Change = rival.result()
	}
	return result, err
}

// Close frees the plugins.
func (s *Simulation) Close() (err error) {
	for _, r := range s.replays {
		schedulers := []*berth.Scheduler{r.scheduler}
		if r.rival != nil {
			schedulers = append(schedulers, r.rival.scheduler)
		}
		for _, scheduler := range schedulers {
			if scheduler != nil { // it may have failed to load
				err = errors.Join(err, scheduler.Close())
			}
		}
	}
	return err
}
