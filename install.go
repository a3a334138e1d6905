package berth

import (
	"context"
	"errors"
	"slices"

	"github.com/berth-scheduler/berth/engine"
)

// A rollbackRule says what happens if a configuration still has what was rolled back.
type rollbackRule uint8

const (
	keepRollback rollbackRule = iota // only the other settings change
	endRollback
)

// install loads a configuration's plugins, and makes its profiles the engine's. Of its result, it sets Started and Stale.
func (s *Scheduler) install(ctx context.Context, config Config, rule rollbackRule) (Reloaded, error) {
	running := s.running.Load()
	next, err := s.loadVersion(ctx, config, nil)
	if err != nil {
		return Reloaded{}, err
	}
	r := Reloaded{Started: []string{}, Stale: next.staleSources()}
	after := s.history.after(running, next, s.now())
	if rule == keepRollback && running.withdrawn.isStillIn(next) {
		s.retire(next.plugins)
		if next, err = s.loadVersion(ctx, withPolicyOf(config, running.config), running.plugins); err != nil {
			return Reloaded{}, err
		}
		next.withdrawn, after = running.withdrawn, s.history
	}
	if err := s.activate(ctx, next, after); err != nil {
		return Reloaded{}, err
	}
	next.acceptFetched()
	s.asked = config
	for _, p := range next.plugins {
		if !p.isAmong(running.plugins) {
			r.Started = append(r.Started, p.profile+"/"+p.entry.Name)
		}
	}
	return r, nil
}

// loadVersion is as [Scheduler.loadAll] about the earlier plugins.
func (s *Scheduler) loadVersion(ctx context.Context, config Config, earlier []*plugin) (*version, error) {
	config = withOwnPolicy(config)
	found := &problems{path: config.path}
	p := makePlan(config, found)
	s.loadAll(ctx, p, config, earlier, found)
	if err := found.err(); err != nil {
		s.retire(p.plugins)
		return nil, err
	}
	v := &version{config: config, plugins: p.plugins, profiles: p.liveProfiles(config), policies: p.profiles(forQueue)}
	v.id, v.profileIDs = p.identify(config)
	return v, nil
}

// activate swaps a version in, with the history that goes with it. Whether or not that works, it closes what is no longer needed.
func (s *Scheduler) activate(ctx context.Context, next *version, after history) error {
	defer s.retire(slices.Concat(next.plugins, s.running.Load().plugins, s.history.plugins()))
	if err := s.swapIn(ctx, next); err != nil {
		return err
	}
	s.running.Store(next)
	s.history = after
	if next.config.Rollback.Automatic {
		s.startWatchingFaults()
	}
	return nil
}

// retire closes those of some plugins that don't run. It keeps the modules that a rollback may need.
func (s *Scheduler) retire(plugins []*plugin) {
	if err := closeAllBut(plugins, s.running.Load().plugins, s.history.plugins()); err != nil {
		s.options.logger.Warn("a plugin that is no longer used did not close cleanly", "error", err)
	}
}

func closeAllBut(plugins, running, inHistory []*plugin) (err error) {
	needed := slices.Concat(running, inHistory)
	for _, p := range plugins {
		if p.pool != nil && !p.isAmong(running) {
			err = errors.Join(err, p.pool.Close())
		}
		if p.module != nil && !slices.ContainsFunc(needed, func(other *plugin) bool { return other.module == p.module }) {
			err = errors.Join(err, p.module.Close())
		}
	}
	return err
}

// swapIn gives a version to every engine and to the queue, or to none of them.
func (s *Scheduler) swapIn(ctx context.Context, next *version) error {
	inQueues := func(err error) error {
		found := problems{path: next.config.path}
		found.add("queues", err)
		return found.err()
	}
	s.queueing.Lock()
	defer s.queueing.Unlock()
	rules := s.queueConfig(next.config)
	if err := s.checkQueueRules(rules, next.config.Profiles); err != nil {
		return inQueues(err)
	}
	if err := s.setProfiles(ctx, next); err != nil {
		return err
	}
	if err := s.setQueueRules(rules); err != nil {
		return errors.Join(inQueues(err), s.setProfiles(context.WithoutCancel(ctx), s.running.Load()))
	}
	s.queueRules = rules
	s.warnOfQueuesWithoutQuota(next.config.Queues)
	return nil
}

func (s *Scheduler) setProfiles(ctx context.Context, v *version) error {
	for _, e := range *s.engines.Load() {
		if err := s.configure(ctx, e, v); err != nil {
			return err
		}
		ctx = context.WithoutCancel(ctx) // all take what the first has taken
	}
	return s.policies.SetProfiles(v.policies)
}

func (s *Scheduler) configure(ctx context.Context, e *engine.Engine, v *version) error {
	if err := e.SetProfilesContext(ctx, s.profilesFor(e, v.profiles)); err != nil {
		return err
	}
	e.SetMetricsTTL(v.config.MetricsTTL)
	if v.config.ResultCache == 0 {
		e.ResetResultCache()
	} else {
		e.SetResultCache(v.config.ResultCache)
	}
	if len(e.Shadows()) > 0 && !slices.Contains(s.runningShadows, e) {
		s.runningShadows = append(s.runningShadows, e)
		s.background.Go(e.RunShadows)
	}
	return nil
}
