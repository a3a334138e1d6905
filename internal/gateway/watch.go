package gateway

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/internal/gateway/scrape"
)

// This file keeps asking each endpoint for its metrics and its models.

// A reach is what the gateway's own questions show of an endpoint.
type reach uint8

const (
	absent    reach = iota // it takes no connection, or is still loading
	silent                 // it takes connections, but gives neither metrics nor models
	reachable              // it answers, though maybe without metrics
)

// An endpoint's reach is in doubt after so many scrapes in a row fail to reach it.
const doubtAfter = 3

// A watcher is the state of one endpoint's loop.
type watcher struct {
	*pool
	endpoint            *endpoint
	failures            int
	scrapeFails         bool
	scrapedAt, listedAt time.Time
}

func (p *pool) watch(ctx context.Context, e *endpoint, tried func()) {
	defer tried()
	tick := time.NewTicker(p.config.ScrapeEvery)
	defer tick.Stop()
	for w := (&watcher{pool: p, endpoint: e, failures: doubtAfter}); ctx.Err() == nil; {
		if !w.mustKeepQuiet() {
			w.look(ctx)
		}
		tried()
		select {
		case <-ctx.Done():
		case <-tick.C:
		}
	}
}

// mustKeepQuiet spaces out the scrapes of a llama.cpp server after a client has left. That server notices
// a closed connection only after a second without any event, and a scrape is one. It would go on working for nobody.
func (w *watcher) mustKeepQuiet() bool {
	const gap = 1500 * time.Millisecond
	abandoned := time.Unix(0, w.endpoint.abandonedAt.Load())
	return w.endpoint.group.Engine == scrape.LlamaCpp && time.Since(abandoned) < 2*gap && time.Since(w.scrapedAt) < gap
}

func (w *watcher) look(ctx context.Context) {
	e := w.endpoint
	facts, err := e.group.scraper.Scrape(ctx, e.address)
	if err == nil {
		err = candidateOf(e.address, facts).Validate()
	}
	wasInDoubt := w.failures >= doubtAfter
	if w.failures++; !errors.Is(err, scrape.ErrUnreachable) {
		w.failures = 0
	}
	// A server that is too busy for its metrics may still serve. The list of models is the second opinion.
	var listing *listing
	if w.failures >= doubtAfter || w.failures == 0 && (wasInDoubt || time.Since(w.listedAt) >= w.config.ResolveEvery) {
		listing, w.listedAt = e.list(ctx), time.Now()
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	w.logScrape(err)
	if w.failures == 0 {
		w.setReach(e, reachable, nil)
	} else if listing != nil {
		w.setReach(e, reachOf(err, listing.err), listing.err)
	}
	if err == nil {
		e.current, w.scrapedAt = facts, time.Now()
	} else if time.Since(w.scrapedAt) > w.config.StaleAfter {
		e.current = scrape.Facts{}
	}
	w.learn(e, e.current, listing)
	w.publish(e)
}

func reachOf(scrapeErr, listErr error) reach {
	switch {
	case !errors.Is(listErr, scrape.ErrUnreachable):
		return reachable
	case errors.Is(listErr, scrape.ErrAbsent) && errors.Is(scrapeErr, scrape.ErrAbsent):
		return absent
	}
	return silent
}

func (w *watcher) logScrape(err error) {
	if w.scrapeFails == (err != nil) {
		return
	}
	if w.scrapeFails = err != nil; w.scrapeFails {
		w.logger.Warn("an endpoint cannot be scraped", "endpoint", w.endpoint.address, "error", err)
	} else {
		w.logger.Info("an endpoint answers again", "endpoint", w.endpoint.address)
	}
}

// setReach needs the lock.
func (p *pool) setReach(e *endpoint, r reach, cause error) {
	if e.reach == r {
		return
	}
	if e.reach == reachable {
		p.logger.Warn("an endpoint is taken out until it answers again", "endpoint", e.address, "error", cause)
	}
	if r == absent { // what starts at this address next is another process
		p.forgetHealth(e)
	}
	e.reach = r
	p.tellEligibilityChanged()
}

// A listing is a server's answer to the question of what it serves.
type listing struct {
	models []scrape.Model
	err    error
}

func (e *endpoint) list(ctx context.Context) *listing {
	models, err := e.group.scraper.Models(ctx, e.address)
	return &listing{models, err}
}

// learn needs the lock. The listing is nil if the server was not asked.
func (p *pool) learn(e *endpoint, facts scrape.Facts, l *listing) {
	if e.catalog.learn(facts, l) {
		e.catalog.index(e.group)
		p.tellEligibilityChanged()
	}
}

// relisting lets requests for an unknown model share one round of questions.
type relisting struct {
	sync.Mutex
	ended time.Time
}

// relist asks every endpoint what it serves, unless that has just been done. So an adapter can be used as soon as it is loaded.
func (p *pool) relist(ctx context.Context) {
	const atMostEvery = time.Second
	p.relisting.Lock()
	defer p.relisting.Unlock()
	if time.Since(p.relisting.ended) < atMostEvery {
		return
	}
	p.mu.RLock()
	endpoints := slices.DeleteFunc(slices.Collect(maps.Values(p.endpoints)), func(e *endpoint) bool { return e.reach != reachable })
	p.mu.RUnlock()
	var asking sync.WaitGroup
	for _, e := range endpoints {
		asking.Go(func() {
			l := e.list(context.WithoutCancel(ctx)) // other requests wait for this answer too
			p.mu.Lock()
			defer p.mu.Unlock()
			p.learn(e, scrape.Facts{}, l)
		})
	}
	asking.Wait()
	p.relisting.ended = time.Now()
}
