// Package gateway routes LLM requests to model servers. It is the core that the
// two fronts, in its folders extproc and proxy, share.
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

// SteeringHeaders would let a client choose where a request goes, so a client's own are dropped.
var SteeringHeaders = []string{DestinationHeader + "-subset", DestinationHeader + "-served", "x-prefiller-host-port", "x-encoder-hosts-ports"}

// A Router picks endpoints, and counts the requests that are on each.
type Router struct {
	pool
	groups    []*group
	transport *http.Transport
	stop      func()
	// picking lets one request pick at a time, so that each of a burst sees those before it.
	picking  chan struct{}
	serial   atomic.Uint64
	inFlight guard.Lanes
}

// New checks a configuration; pods is nil without Kubernetes. The router does nothing until it is started.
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

// Start makes the endpoints the candidates of an engine, and returns once each has been tried.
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

// A Request is what a front knows of one.
type Request struct {
	Path   string
	Header func(name string) string
	// Body is empty for a request without one, which may go to any endpoint.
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

// Route picks an endpoint and holds a place on it, until the route's Done.
func (r *Router) Route(ctx context.Context, in Request) (_ *Route, err error) {
	if err := r.inFlight.Enter(""); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.inFlight.Leave("")
		}
	}()
	request, err := r.describe(in)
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
	on := d.Placements[0].Candidate
	return &Route{Destinations: slices.Insert(d.Fallbacks, 0, on), router: r, request: request, on: on}, nil
}

func (r *Router) describe(in Request) (berth.Request, error) {
	request := berth.Request{ID: strconv.FormatUint(r.serial.Add(1), 10), Profile: r.config.Profile, Labels: map[string]string{}}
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

// A Route is one request's way, for use by one goroutine.
type Route struct {
	// Destinations is the pick, and then its fallbacks.
	Destinations []string

	router  *Router
	request berth.Request
	on      string // "" once it is done
}

// ServedBy moves the request's place to the endpoint that really has it.
func (rt *Route) ServedBy(address string) {
	if rt.on == "" || address == rt.on {
		return
	}
	moved := rt.request
	moved.ID += "+"
	e := rt.router.engine
	if e.Restore(berth.Reservation{Request: moved, Placements: []berth.Placement{{Candidate: address, Count: 1}}}) == nil {
		_ = e.Abort(rt.request.ID) // its endpoint may be gone
		rt.request, rt.on = moved, address
	}
}

// Done gives the place back. It may be called more than once.
func (rt *Route) Done() {
	if rt != nil && rt.on != "" {
		_ = rt.router.engine.Release(rt.request.ID) // its endpoint may be gone
		rt.router.inFlight.Leave("")
		rt.on = ""
	}
}

// Endpoints lists the endpoints as plugins see them. One that is left out is cordoned.
func (r *Router) Endpoints(page berth.Page) []engine.CandidateState { return r.engine.Candidates(page) }
