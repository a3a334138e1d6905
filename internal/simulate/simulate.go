// Package simulate replays a trace through the real engine, on a virtual clock,
// once for each of several profiles.
package simulate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/topology"
	"github.com/berth-scheduler/berth/internal/trace"
)

// Options say what to compare. The first profile stands for today's policy.
type Options struct {
	Profiles []string
	Seed     uint64
	// Queue lets a request that doesn't fit wait for room.
	Queue  bool
	Logger hclog.Logger
}

// A Simulation has its plugins loaded. It is run once, and is to be closed.
type Simulation struct {
	Options
	config  berth.Config
	trace   trace.Trace
	survey  survey
	replays []*replay
	loaded  []*berth.Scheduler
}

// New checks the trace against the configuration, and loads the plugins.
func New(ctx context.Context, config berth.Config, t trace.Trace, o Options) (*Simulation, error) {
	s := &Simulation{Options: o, config: config, trace: t, survey: takeSurvey(t, o.Profiles[0])}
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
	for _, name := range o.Profiles {
		r := s.newReplay(name)
		var err error
		if r.scheduler, err = s.load(ctx, r, name, r.costs.observer()); err != nil {
			return nil, errors.Join(err, s.Close())
		}
		s.replays = append(s.replays, r)
	}
	if len(o.Profiles) > 1 {
		// A scheduler of its own, so that B's stateful plugins hear of A's placements and no others.
		shadow, err := s.load(ctx, s.replays[0], o.Profiles[1], berth.Observer{})
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		s.replays[0].rival = newRival(shadow, o.Profiles[0], o.Profiles[1])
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

// load makes a scheduler on a replay's clock, with one profile and those that requests name.
func (s *Simulation) load(ctx context.Context, r *replay, profile string, observer berth.Observer) (*berth.Scheduler, error) {
	config := s.config
	config.Profiles = maps.Clone(config.Profiles)
	maps.DeleteFunc(config.Profiles, func(name string, _ berth.Profile) bool { return name != profile && s.survey.named[name] == "" })
	scheduler, err := berth.New(ctx, config, berth.WithSeed(s.Seed), berth.WithClock(r.clock), berth.WithLogger(s.Logger), berth.WithObserver(observer))
	if err == nil {
		s.loaded = append(s.loaded, scheduler)
	}
	return scheduler, err
}

// levels lists the paths of labels that name a domain, by each level that any profile knows.
func (s *Simulation) levels() map[string][]string {
	paths := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(s.config.Profiles)) {
		levels := topology.Levels(s.config.Profiles[name])
		for i, level := range levels {
			if len(paths[level]) <= i {
				paths[level] = levels[:i+1]
			}
		}
	}
	return paths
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
	for _, scheduler := range s.loaded {
		err = errors.Join(err, scheduler.Close())
	}
	return err
}
