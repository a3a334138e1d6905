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

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/input/trace"
)

// Options say what to compare. The first profile stands for today's policy.
type Options struct {
	Profiles []string
	Seed     uint64
	// Queue lets a request that doesn't fit wait for room.
	Queue  bool
	Logger hclog.Logger
	// Host, if set, compiles each module once for all replays.
	Host *host.Host
}

// A Simulation has its plugins loaded. It is run once, and is to be closed.
type Simulation struct {
	Options
	config  berth.Config
	trace   trace.Trace
	survey  survey
	replays []*replay
}

// New checks the trace against the configuration, and loads the plugins.
func New(ctx context.Context, config berth.Config, t trace.Trace, o Options) (*Simulation, error) {
	s := &Simulation{Options: o, config: config, trace: t, survey: takeSurvey(t, config.Profiles, o.Profiles[0])}
	if s.survey.requests == 0 {
		return nil, errors.New("the trace has no requests, so there is nothing to replay")
	}
	if s.survey.candidates == 0 {
		return nil, errors.New("the trace has no candidates, so nothing could be placed")
	}
	if err := s.checkProfiles(); err != nil {
		return nil, err
	}
	if t.Log == nil {
		s.config.MetricsTTL = 0 // a file of candidates shows one moment, and nothing renews its metrics
	}
	if err := s.loadAll(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Simulation) checkProfiles() error {
	defined := "it has none"
	if len(s.config.Profiles) > 0 {
		defined = "its profiles are: " + strings.Join(slices.Sorted(maps.Keys(s.config.Profiles)), ", ")
	}
	for _, name := range s.Profiles {
		if _, ok := s.config.Profiles[name]; !ok {
			return fmt.Errorf("the configuration has no profile %.100q; %s", name, defined)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.survey.named)) {
		if _, ok := s.config.Profiles[name]; !ok {
			return fmt.Errorf("the request %.100q names the profile %.100q, which the configuration lacks; %s", s.survey.named[name], name, defined)
		}
	}
	return nil
}

// loadAll gives each replay a scheduler. The rival has one of its own, so
// that its stateful plugins hear of the first profile's placements and no others.
func (s *Simulation) loadAll(ctx context.Context) error {
	var loading sync.WaitGroup
	errs := make([]error, len(s.Profiles)+1)
	load := func(i int, into **berth.Scheduler, profile string, options ...berth.Option) {
		config := s.config
		config.Profiles = maps.Clone(config.Profiles)
		maps.DeleteFunc(config.Profiles, func(name string, _ berth.Profile) bool { return name != profile && s.survey.named[name] == "" })
		options = append(options, berth.WithHost(s.Host), berth.WithSeed(s.Seed), berth.WithLogger(s.Logger))
		loading.Go(func() { *into, errs[i] = berth.New(ctx, config, options...) })
	}
	for i, name := range s.Profiles {
		r := s.newReplay(name)
		load(i, &r.scheduler, name, berth.WithClock(r.clock), berth.WithObserver(r.costs.observer()))
		s.replays = append(s.replays, r)
	}
	if first := s.replays[0]; len(s.Profiles) > 1 {
		first.rival = newRival(s.Profiles[0], s.Profiles[1], &first.ranking)
		load(len(s.Profiles), &first.rival.scheduler, s.Profiles[1], berth.WithClock(first.clock))
	}
	loading.Wait()
	return cmp.Or(errs...)
}

// Steps is how often Run will report progress.
func (s *Simulation) Steps() int { return s.survey.requests * len(s.replays) }

// Run replays the profiles side by side, each on a processor of its own.
func (s *Simulation) Run(ctx context.Context, step func()) (Result, error) {
	result := Result{
		Seed: s.Seed, Requests: s.survey.requests, Candidates: s.survey.candidates, Queue: s.Queue, Timed: s.survey.timed(), Departures: s.survey.departures,
		OwnProfile: s.survey.ownProfile, Log: s.trace.Log, Profiles: make([]Profile, len(s.replays)),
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
		err = errors.Join(err, r.inEach(func(scheduler *berth.Scheduler) error {
			if scheduler == nil { // it failed to load
				return nil
			}
			return scheduler.Close()
		}))
	}
	return err
}
