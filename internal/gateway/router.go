// Package gateway routes LLM requests to model servers. It tracks the servers, and asks the
// engine to pick one for each request. Requests arrive through one of two front ends: package
// extproc, for Envoy, or package proxy.
package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/gateway/prompt"
	"github.com/berth-scheduler/berth/internal/guard"
)

// The headers of the Endpoint Picker protocol.
const (
	DestinationHeader = "x-gateway-destination-endpoint"
	objectiveHeader   = "x-gateway-inference-objective"
)

// SteeringHeaders are headers that affect where a request goes. The front ends remove them
// from incoming requests, so that a client cannot choose its own server.
var SteeringHeaders = []string{DestinationHeader + "-subset", DestinationHeader + "-served", "x-prefiller-host-port", "x-encoder-hosts-ports"}

// A Router picks endpoints, and counts the requests that are on each.
type Router struct {
	pool
	groups    []*group
	transport *http.Transport
	stop      func()
	// picking is a lock around scheduling. Requests are scheduled one at a time, so that each
	// request in a burst sees the reservations of those before it. It is a channel so that a
	// cancelled request can stop waiting.
	picking  chan struct{}
	lastID   atomic.Uint64
	inFlight guard.Lanes
}

// New checks a configuration and returns a router, which does nothing until Start is called.
// Without Kubernetes, pods is nil.
func New(c *berth.GatewayConfig, pods Pods, logger hclog.Logger) (*Router, error) {
	const maxBlocks = engine.MaxSpecBytes / 32
	r := &Router{
		pool:      pool{config: c, logger: logger, endpoints: map[string]*endpoint{}},
		transport: new(http.Transport), picking: make(chan struct{}, 1), inFlight: guard.Lanes{Width: c.MaxConcurrent},
	}
	if c.MaxBlocks > maxBlocks {
		return nil, fmt.Errorf("max_blocks is %d; the limit is %d", c.MaxBlocks, maxBlocks)
	}
	for header, label := range c.Headers {
		if label == "model" {
			return nil, fmt.Errorf("headers.%s: the label model comes from the body; choose another", header)
		}
	}
	var err error
	r.groups, err = newGroups(c, pods, r.transport, logger)
	return r, err
}

// Start adds the endpoints to an engine as candidates, and keeps them up to date. It returns
// once it has tried to scrape each of them.
func (r *Router) Start(e *engine.Engine) {
	ctx, stop := context.WithCancel(context.Background())
	r.engine, r.stop = e, stop
	r.start(ctx, r.groups)
}

// Close stops watching the endpoints.
func (r *Router) Close() error {
	r.stop()
	r.running.Wait()
	r.transport.CloseIdleConnections()
	return nil
}

// A Request holds the parts of an HTTP request that routing needs.
type Request struct {
	Path   string
	Header func(name string) string
	// Body is empty if the request has none. Such a request may go to any endpoint.
	Body []byte
	// Subset, unless it is nil, lists the addresses to pick from.
	Subset []string
}

func refuse(status int, format string, args ...any) error {
	return &guard.Refusal{Status: status, Reason: fmt.Sprintf(format, args...)}
}

// StatusOf gives the HTTP status for an error of Route.
func StatusOf(err error) int {
	if refusal, ok := errors.AsType[*guard.Refusal](err); ok {
		return refusal.Status
	}
	switch {
	case errors.Is(err, berth.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, berth.ErrClosed), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// Route picks an endpoint for a request, and makes a reservation on it. The caller must call
// [Route.Done] when the request ends.
func (r *Router) Route(ctx context.Context, in Request) (_ *Route, err error) {
	if err := r.inFlight.Enter(""); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.inFlight.Leave("")
		}
	}()
	request, err := r.engineRequest(in)
	if err != nil {
		return nil, err
	}
	if request.Only, err = r.eligible(request.Labels["model"], in.Subset, r.config.Priorities[in.Header(objectiveHeader)] < 0); err != nil {
		return nil, err
	}
	select {
	case r.picking <- struct{}{}:
		defer func() { <-r.picking }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	d, err := r.engine.Schedule(ctx, request, engine.OfferedSpec())
	if err != nil {
		return nil, err
	}
	if d.Status != berth.StatusPlaced {
		return nil, refuse(http.StatusServiceUnavailable, "%s", d.Reason)
	}
	request.Only = nil
	reservedOn := d.Placements[0].Candidate
	return &Route{Destinations: slices.Insert(d.Fallbacks, 0, reservedOn), router: r, request: request, reservedOn: reservedOn}, nil
}

func (r *Router) engineRequest(in Request) (berth.Request, error) {
	request := berth.Request{ID: strconv.FormatUint(r.lastID.Add(1), 10), Profile: r.config.Profile, Labels: map[string]string{}}
	for header, label := range r.config.Headers {
		if value := in.Header(header); value != "" {
			request.Labels[label] = value
		}
	}
	if len(in.Body) == 0 {
		return request, nil
	}
	p, err := prompt.Parse(in.Path, in.Body)
	if err != nil {
		return request, refuse(http.StatusBadRequest, "%v", err)
	}
	request.Labels["model"] = p.Model
	request.Spec = map[string]json.RawMessage{
		"prefix":        p.Prefix(r.config.BlockBytes, r.config.MaxBlocks),
		"prompt_tokens": strconv.AppendInt(nil, int64(p.Tokens()), 10),
	}
	return request, nil
}

// A Route says where one request goes, and owns its reservation. It is not safe for concurrent
// use.
type Route struct {
	// Destinations lists the chosen endpoint's address, followed by the fallbacks.
	Destinations []string

	router     *Router
	request    berth.Request
	reservedOn string // the address that has the reservation; "" after Done
}

// ServedBy moves the reservation to the endpoint that is really serving the request, such as a
// fallback.
func (rt *Route) ServedBy(address string) {
	if rt.reservedOn == "" || address == rt.reservedOn {
		return
	}
	moved := rt.request
	moved.ID += "+"
	e := rt.router.engine
	if e.Restore(berth.Reservation{Request: moved, Placements: []berth.Placement{{Candidate: address, Count: 1}}}) == nil {
		_ = e.Abort(rt.request.ID) // its endpoint may be gone
		rt.request, rt.reservedOn = moved, address
	}
}

// Done releases the reservation. It may be called more than once, and on a nil Route.
func (rt *Route) Done() {
	if rt != nil && rt.reservedOn != "" {
		_ = rt.router.engine.Release(rt.request.ID) // its endpoint may be gone
		rt.router.inFlight.Leave("")
		rt.reservedOn = ""
	}
}

// Endpoints lists the endpoints as plugins see them. An unreachable endpoint is shown as
// cordoned.
func (r *Router) Endpoints(page berth.Page) []engine.CandidateState { return r.engine.Candidates(page) }
