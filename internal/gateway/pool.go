package gateway

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/gateway/discovery"
	"github.com/berth-scheduler/berth/internal/gateway/scrape"
)

// An endpoint stops getting requests after unreachableAfter scrapes in a row fail to reach it.
const unreachableAfter = 3

// An endpoint is one model server. The pool's mutex guards Labels, current, lastGood and
// ready.
type endpoint struct {
	discovery.Endpoint
	group *group
	// current is the latest successful scrape. Its metrics are dropped once it is stale.
	current scrape.Facts
	// lastGood is the latest successful scrape, however old. It says which models and adapters
	// the server has, which stays useful after the metrics are stale.
	lastGood scrape.Facts
	ready    bool
	stop     func()
}

// A pool keeps an engine's candidates in step with the model servers.
type pool struct {
	config *berth.GatewayConfig
	engine *engine.Engine
	logger hclog.Logger

	mu        sync.RWMutex
	endpoints map[string]*endpoint
	running   sync.WaitGroup
}

// start begins to watch each group's source. It returns once every source has reported, and a
// first scrape of each reported endpoint has finished or failed.
func (p *pool) start(ctx context.Context, groups []*group) {
	var tried sync.WaitGroup
	for _, g := range groups {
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

// update starts scraping a group's new endpoints, and removes those that are gone. The first
// scrape of each new endpoint is added to tried.
func (p *pool) update(ctx context.Context, g *group, found []discovery.Endpoint, tried *sync.WaitGroup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	present := map[string]bool{}
	for _, f := range found {
		present[f.Address] = true
		if e := p.endpoints[f.Address]; e != nil { // if two groups have an address, the first keeps it
			if e.group == g {
				e.Labels = f.Labels
			}
			continue
		}
		watching, stop := context.WithCancel(ctx)
		e := &endpoint{Endpoint: f, group: g, stop: stop}
		p.endpoints[f.Address] = e
		tried.Add(1)
		p.running.Go(func() { p.watch(watching, e, sync.OnceFunc(tried.Done)) })
	}
	for address, e := range p.endpoints {
		if e.group == g && !present[address] {
			e.stop()
			delete(p.endpoints, address)
			_, _ = p.engine.Remove(address) // fails if it was not yet a candidate
		}
	}
}

func (p *pool) watch(ctx context.Context, e *endpoint, tried func()) {
	defer tried()
	tick := time.NewTicker(p.config.ScrapeEvery)
	defer tick.Stop()
	var facts scrape.Facts
	var scrapedAt time.Time
	for failures, healthy := unreachableAfter, true; ; {
		fresh, err := e.group.scraper.Scrape(ctx, e.Address)
		failures++
		if !errors.Is(err, scrape.ErrUnreachable) {
			failures = 0
		}
		if err == nil {
			err = candidateOf(e.Address, fresh).Validate()
		}
		if err == nil {
			facts, scrapedAt = fresh, time.Now()
		} else if time.Since(scrapedAt) > p.config.StaleAfter {
			facts = scrape.Facts{Models: facts.Models}
		}
		if ctx.Err() != nil {
			return
		}
		if healthy != (err == nil) {
			healthy = err == nil
			p.logChange(e.Address, err)
		}
		p.publish(e, facts, failures < unreachableAfter)
		tried()
		select {
		case <-ctx.Done():
		case <-tick.C:
		}
	}
}

func (p *pool) logChange(address string, err error) {
	if err != nil {
		p.logger.Warn("an endpoint cannot be scraped", "endpoint", address, "error", err)
	} else {
		p.logger.Info("an endpoint answers again", "endpoint", address)
	}
}

func candidateOf(address string, f scrape.Facts) *berth.Candidate {
	c := &berth.Candidate{ID: address, Metrics: map[string]float64{}, Labels: map[string]string{}}
	c.Sets = map[string][]string{"models": f.Models, "active_adapters": f.Active, "waiting_adapters": f.Waiting}
	maps.Copy(c.Metrics, f.Metrics)
	maps.DeleteFunc(c.Sets, func(_ string, set []string) bool { return len(set) == 0 })
	return c
}

func (p *pool) publish(e *endpoint, facts scrape.Facts, ready bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.endpoints[e.Address] != e {
		return
	}
	e.current, e.ready = facts, ready
	if facts.Metrics != nil {
		e.lastGood = facts
	}
	c := candidateOf(e.Address, facts)
	c.Cordoned = !ready
	maps.Copy(c.Labels, e.Labels)
	maps.Copy(c.Labels, e.group.Labels)
	if err := p.engine.Put(*c); err != nil {
		p.logger.Error("an endpoint cannot be a candidate", "error", err)
	}
}
