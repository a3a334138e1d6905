// Package gateway routes LLM requests to model servers. It tracks the servers and their health, holds requests
// until there is room, and asks the engine to pick a server for each. Requests arrive through one of two front
// ends: package extproc, for Envoy, or package proxy.
package gateway

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/gateway/scrape"
	"github.com/berth-scheduler/berth/internal/guard"
)

// A Router picks endpoints, and counts the requests that are on each.
type Router struct {
	pool
	transport   *http.Transport
	stop        func()
	lastID      atomic.Uint64
	inFlight    guard.Lanes
	retryBudget retryBudget
	owners      owners

	// picking is a lock around scheduling, which is taken before the pool's. Requests are scheduled one at a time,
	// so that each request in a burst sees the reservations of those before it. It is a channel so that a
	// cancelled request can stop waiting. It guards the fields below.
	picking  chan struct{}
	line     *line // nil unless requests may wait
	profiles profileFacts
}

// profileFacts is what the router must know of the plugins that are loaded.
type profileFacts struct {
	hasFilters, prefillHasFilters bool
	// filteredSpec has the keys of the gateway's spec that a filter of the decode profile may read.
	filteredSpec []string
	// prefixScorers has the names under which the decode profile and its canary have prefix-cache.
	prefixScorers []string
}

// addFilter takes the keys of the spec that a filter declares. One that declares nothing may read any.
func (f *profileFacts) addFilter(declared []string) {
	f.hasFilters = true
	for _, key := range []string{specPrefix, specPromptTokens} {
		if declared == nil || slices.Contains(declared, key) {
			f.filteredSpec = append(f.filteredSpec, key)
		}
	}
}

// New checks a configuration and returns a router, which does nothing until Start is called.
// Without Kubernetes, pods is nil.
func New(c *berth.GatewayConfig, pods Pods, logger hclog.Logger) (*Router, error) {
	if err := checkSettings(c); err != nil {
		return nil, err
	}
	r := &Router{
		pool: pool{
			config: c, logger: logger, metrics: newMetrics(c),
			endpoints: map[string]*endpoint{}, benched: map[*endpoint]bool{}, news: make(chan struct{}, 1),
		},
		transport: scrape.NewTransport(), inFlight: guard.Lanes{Width: c.MaxConcurrent}, owners: newOwners(),
		picking: make(chan struct{}, 1),
	}
	var err error
	r.groups, err = newGroups(c, pods, r.transport, logger)
	return r, err
}

// Start adds the endpoints to an engine as candidates, and keeps them up to date. It returns
// once it has tried to scrape each of them.
func (r *Router) Start(e *engine.Engine, plugins []berth.PluginInfo) (err error) {
	r.engine = e
	r.Reloaded(plugins)
	if r.config.Wait > 0 {
		if r.line, err = newLine(r); err != nil {
			return err
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	r.stop = stop
	if r.line != nil {
		r.running.Go(func() { r.followNews(ctx) })
	}
	r.start(ctx)
	return nil
}

func (r *Router) followNews(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.news:
			r.exclusively(func() {})
		}
	}
}

// Reloaded tells the router which plugins the engine has now.
func (r *Router) Reloaded(plugins []berth.PluginInfo) {
	var facts profileFacts
	for _, p := range plugins {
		filters := slices.Contains(p.Roles, "filter")
		decidesFor := func(profile string) bool { return p.Profile == profile || slices.Contains(p.CanaryOf, profile) }
		if filters && decidesFor(r.config.PrefillProfile) {
			facts.prefillHasFilters = true
		}
		if !decidesFor(r.config.Profile) {
			continue
		}
		if filters {
			facts.addFilter(p.Manifest.SpecKeys)
		}
		if p.Manifest.Name == "prefix-cache" {
			facts.prefixScorers = append(facts.prefixScorers, p.Name)
		}
	}
	r.exclusively(func() {
		r.profiles = facts
		r.tellEligibilityChanged()
	})
}

// Drain refuses the requests that wait, so that their clients can go to another gateway.
func (r *Router) Drain() {
	if r.line != nil {
		r.exclusively(r.line.close)
	}
}

// Close stops watching the endpoints.
func (r *Router) Close() error {
	r.Drain()
	r.stop()
	r.running.Wait()
	r.transport.CloseIdleConnections()
	return nil
}

// Route picks an endpoint for a request, and makes a reservation on it. If the settings allow, it waits
// for room. The caller must call [Route.Done] when the request ends.
func (r *Router) Route(ctx context.Context, in Request) (_ *Route, err error) {
	rt := &Route{router: r, suspicion: suspicion{pool: &r.pool}}
	if rt.call, err = r.newCall(&in); err != nil {
		return nil, err
	}
	if err = rt.find(ctx, true); isUnknownModel(err) {
		r.relist(ctx)
		err = rt.find(ctx, true)
	}
	if err != nil {
		r.metrics.countRefusal(rt.modelLabel(), err)
		return nil, err
	}
	return rt, nil
}

func (r *Router) newID() string { return strconv.FormatUint(r.lastID.Add(1), 10) }

// exclusively makes a change under the picking lock, and then lets waiting requests go.
func (r *Router) exclusively(change func()) {
	r.picking <- struct{}{}
	defer func() { <-r.picking }()
	change()
	if r.line != nil {
		r.line.advance()
	}
}

// freeRoom ends a reservation. Where requests may wait, it does so between two picks. Otherwise
// a newcomer could take the room that a higher priority has just been refused.
func (r *Router) freeRoom(release func()) {
	if r.line == nil {
		release()
	} else {
		r.exclusively(release)
	}
}
