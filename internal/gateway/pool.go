package gateway

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/gateway/discovery"
	"github.com/berth-scheduler/berth/internal/gateway/scrape"
)

// slot is the resource that max_in_flight limits. Each request takes one.
const slot = "requests"

// An endpoint is one model server. The pool's mutex guards all that changes, except the atomic fields.
type endpoint struct {
	address string
	group   *group
	labels  map[string]string
	stop    func()
	// gone is set once its source no longer lists it. It then stays only until its requests have ended.
	gone bool

	// current is the latest successful scrape. It is dropped once it is stale.
	current scrape.Facts
	reach   reach
	catalog catalog
	health  health
	// heardAt is when it last sent a piece of a response to anyone, in nanoseconds.
	heardAt atomic.Int64
	// abandonedAt is when a client last left it without an answer, in nanoseconds.
	abandonedAt atomic.Int64
}

// A pool keeps an engine's candidates in step with the model servers.
type pool struct {
	config  *berth.GatewayConfig
	groups  []*group
	engine  *engine.Engine
	logger  hclog.Logger
	metrics *metrics

	// news has a value after any change that may let a waiting request go.
	news chan struct{}
	// eligibilityChanged is set as well if the change was to where requests may go.
	eligibilityChanged atomic.Bool

	mu        sync.RWMutex
	endpoints map[string]*endpoint
	benched   map[*endpoint]bool
	running   sync.WaitGroup
	relisting relisting
}

func (p *pool) tellNews() {
	select {
	case p.news <- struct{}{}:
	default:
	}
}

func (p *pool) tellEligibilityChanged() {
	p.eligibilityChanged.Store(true)
	p.tellNews()
}

// start begins to watch each group's source. It returns once every source has reported, and a
// first scrape of each reported endpoint has finished or failed.
func (p *pool) start(ctx context.Context) {
	var tried sync.WaitGroup
	for _, g := range p.groups {
		tried.Add(1)
		first := &tried // only the first report is waited for; nil after that
		p.running.Go(func() {
			g.source.Watch(ctx, func(found []discovery.Endpoint) {
				p.update(ctx, g, found, cmp.Or(first, new(sync.WaitGroup)))
				if first != nil {
					first.Done()
					first = nil
				}
			})
		})
	}
	tried.Wait()
}

// update starts scraping a group's new endpoints, and retires those that are gone. The first
// scrape of each new endpoint is added to tried.
func (p *pool) update(ctx context.Context, g *group, found []discovery.Endpoint, tried *sync.WaitGroup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	present := map[string]bool{}
	for _, f := range found {
		present[f.Address] = true
		labels := map[string]string{}
		maps.Copy(labels, f.Labels)
		maps.Copy(labels, g.Labels)
		if e := p.endpoints[f.Address]; e != nil && !e.gone { // if two groups have an address, the first keeps it
			if e.group == g && !maps.Equal(e.labels, labels) {
				e.labels = labels
				p.tellEligibilityChanged()
			}
			continue
		}
		watching, stop := context.WithCancel(ctx)
		e := &endpoint{address: f.Address, group: g, labels: labels, stop: stop}
		e.catalog.index(g)
		p.endpoints[f.Address] = e
		tried.Add(1)
		p.running.Go(func() { p.watch(watching, e, sync.OnceFunc(tried.Done)) })
	}
	g.isEmpty = len(found) == 0
	for address, e := range p.endpoints {
		if e.group == g && !present[address] && !e.gone {
			e.stop()
			e.gone, g.lastCatalog = true, e.catalog
			_ = p.engine.SetCordoned(address, true) // fails if it was not yet a candidate
			p.removeIfDrained(address)
			p.tellEligibilityChanged()
		}
	}
}

// removeIfDrained needs the lock. An endpoint that comes back before then still has its count of requests.
func (p *pool) removeIfDrained(address string) {
	if e := p.endpoints[address]; e == nil || !e.gone {
		return
	}
	if state, _ := p.engine.Candidate(address); state.Members == 0 {
		delete(p.endpoints, address)
		_, _ = p.engine.Remove(address) // fails if it was not yet a candidate
		p.metrics.forget(address)
	}
}

func candidateOf(address string, f scrape.Facts) *berth.Candidate {
	c := &berth.Candidate{ID: address, Metrics: map[string]float64{}}
	c.Sets = map[string][]string{"models": f.Models, "active_adapters": f.Active, "waiting_adapters": f.Waiting}
	maps.Copy(c.Metrics, f.Metrics)
	maps.DeleteFunc(c.Sets, func(_ string, set []string) bool { return len(set) == 0 })
	return c
}

// publish needs the lock. It tells the engine what is known of an endpoint.
func (p *pool) publish(e *endpoint) {
	facts := e.current
	facts.Models = e.catalog.baseModels
	c := candidateOf(e.address, facts)
	c.Labels, c.Cordoned = e.labels, e.reach == absent
	if e.catalog.adapterSlots > 0 && facts.Metrics != nil {
		c.Metrics[scrape.MaxAdapters] = e.catalog.adapterSlots
	}
	if most := p.config.MaxInFlight; most > 0 {
		c.Capacity = berth.Resources{slot: berth.Units(int64(most))}
	}
	if err := p.engine.Put(*c); err != nil {
		p.logger.Error("an endpoint cannot be a candidate", "error", err)
	}
	p.tellNews()
}

// Endpoints lists the endpoints as plugins see them. One that is left out for its health is shown as cordoned.
func (p *pool) Endpoints(page berth.Page) []engine.CandidateState {
	p.mu.RLock()
	defer p.mu.RUnlock()
	states := p.engine.Candidates(page)
	for i := range states {
		if e := p.endpoints[states[i].ID]; e != nil && p.stateOf(e) != stateReady {
			states[i].Cordoned = true
		}
	}
	return states
}
