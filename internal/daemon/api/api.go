// Package api is the daemon's HTTP interface. openapi.json describes it.
package api

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/daemon/fleet"
	"github.com/berth-scheduler/berth/internal/daemon/metrics"
	"github.com/berth-scheduler/berth/internal/guard"
	"github.com/berth-scheduler/berth/internal/state/durable"
	"github.com/berth-scheduler/berth/internal/state/store"
)

//go:embed openapi.json
var openAPI []byte

// Backend is what the handlers work on.
type Backend struct {
	Scheduler *berth.Scheduler
	// State is empty with Replicas, which gives each call the state of the leader.
	State
	// Replicas is nil unless etcd holds the state.
	Replicas Replicas
	Access   *guard.Access
	Metrics  *metrics.Metrics
	Settings berth.ServerConfig
	Logger   hclog.Logger

	Reload     func() (Reload, error)
	LastReload func() *Reload
	Ready      func() error
	// RollBack is given the version to go back from, or "".
	RollBack     func(from string) (berth.Rollback, error)
	UndoRollback func() (Reload, error)
	// Endpoints is nil without a gateway.
	Endpoints func(berth.Page) []engine.CandidateState
}

// State is what the daemon has for as long as it is the one that changes the state.
type State struct {
	Queue *berth.Queue
	// These two are nil where Kubernetes holds the state, which can then only be read.
	Journal *durable.Journal
	Store   store.Store
	// Serving ends when the calls that wait are to end.
	Serving context.Context
}

// A Reload is the outcome of one.
type Reload struct {
	Time  time.Time `json:"time"`
	OK    bool      `json:"ok"`
	Error string    `json:"error,omitempty"`
	berth.Reloaded
}

type server struct {
	Backend
	bodies *guard.Bodies
	// Each profile's decisions have a lane, and all other work shares one.
	lanes *guard.Lanes
	// watchers counts the calls that wait for the queue, so that they take no room in those lanes.
	watchers *guard.Lanes
	// relayed counts the calls that a replica has taken for the leader.
	relayed *guard.Lanes
	log     *changeLog
	fleet   *fleet.Reader
}

const maxWatchers = 10_000

var errMirrored = refuse(http.StatusConflict, "Kubernetes holds the state: change its nodes and pods instead; here, reads and dry runs work")

// commit changes a request's reservation, and returns once that is durable.
func (s *server) commit(request string, change func() error) error {
	if s.Journal == nil {
		return errMirrored
	}
	return s.Journal.CommitRequest(request, change)
}

// A call is a request that has been let in, and read.
type call struct {
	*http.Request
	w     http.ResponseWriter
	query url.Values
	body  []byte
	// confirm is set if the answer must wait for [durable.Journal.ConfirmRead].
	confirm func() error
	// token is nil on a route that anyone may call.
	token *guard.Token
	// change is nil on a route that only reads.
	change *change
}

type route struct {
	pattern    string
	handle     func(*server, call) error
	parameters []string
	kind       routeKind
	state      stateUse
	scope      berth.Scope
}

// A stateUse says what a route does with the state. Among replicas, only the leader answers a route that uses it.
type stateUse int

const (
	unused stateUse = iota
	// reads is for a route whose answer is read from memory, and so must be confirmed. PUT of a candidate commits, and then reads.
	reads
	// commits is for a route whose answer is the outcome of a commit, which the journal has already confirmed.
	// A handler that sometimes commits nothing, as for a dry run, then sets the call's confirm itself.
	commits
)

type routeKind int

const (
	work     routeKind = iota
	decision           // takes its profile's lane
	watch              // may wait for long
	control            // must get through when a bad plugin has filled the lanes, so takes none
	view               // must answer under load, so takes no lane
)

var routes = []route{
	{"POST /v1/schedule", (*server).schedule, []string{"explain", "dry_run"}, decision, commits, forSubmit},
	{"POST /v1/requests", (*server).submit, nil, work, commits, forSubmit},
	{"GET /v1/requests", readingQueue((*server).listRequests), []string{"state", "queue", "label", "match", "limit", "after"}, work, reads, forRead},
	{"GET /v1/requests/{id}", readingQueue((*server).getRequest), []string{"wait"}, watch, reads, forRead},
	{"GET /v1/requests/{id}/explain", readingQueue((*server).explainRequest), []string{"limit"}, work, reads, forRead},
	{"DELETE /v1/requests/{id}", (*server).cancel, nil, work, commits, forSubmit},
	{"GET /v1/queues", readingQueue((*server).listQueues), nil, work, reads, forRead},
	{"GET /v1/queues/{name}/waiting", readingQueue((*server).listWaiting), []string{"limit", "after"}, work, reads, forRead},
	{"GET /v1/events", readingQueue((*server).streamEvents), []string{"after"}, watch, reads, forRead},
	{"GET /v1/reservations", (*server).listReservations, []string{"candidate", "limit", "after"}, work, reads, forRead},
	{"GET /v1/reservations/{id}", (*server).getReservation, nil, work, reads, forRead},
	{"DELETE /v1/reservations/{id}", (*server).release, []string{"if_preempted"}, work, commits, forSubmit},
	{"POST /v1/reservations/{id}/renew", (*server).renew, nil, work, commits, forSubmit},
	{"GET /v1/candidates", (*server).listCandidates, []string{"limit", "after"}, work, reads, forRead},
	{"POST /v1/candidates", (*server).putCandidates, nil, work, commits, forCandidates},
	{"GET /v1/candidates/{id}", (*server).getCandidate, nil, work, reads, forRead},
	{"PUT /v1/candidates/{id}", (*server).putCandidate, nil, work, reads, forCandidates},
	{"PATCH /v1/candidates/{id}", (*server).patchCandidate, nil, work, reads, forCandidates},
	{"DELETE /v1/candidates/{id}", (*server).removeCandidate, nil, work, commits, forCandidates},
	{"GET /v1/resources", (*server).listResources, nil, work, reads, forRead},
	{"GET /v1/fleet", (*server).showFleet, []string{"group", "resource", "match", "limit"}, work, reads, forRead},
	{"GET /v1/endpoints", (*server).listEndpoints, []string{"limit", "after"}, work, unused, forRead},
	{"GET /v1/cluster", (*server).cluster, nil, view, unused, forRead},
	{"GET /v1/plugins", (*server).listPlugins, nil, view, unused, forRead},
	{"POST /v1/reload", (*server).reload, nil, work, unused, forAdmin},
	{"POST /v1/rollback", (*server).rollBack, []string{"from"}, control, unused, forAdmin},
	{"DELETE /v1/rollback", (*server).undoRollback, nil, work, unused, forAdmin},
	{"GET /v1/shadows", (*server).listShadows, nil, work, reads, forRead},
	{"GET /v1/backup", (*server).backup, []string{"format"}, work, reads, forAdmin},
	{"GET /healthz", (*server).health, nil, view, unused, forAnyone},
	{"GET /readyz", (*server).readiness, nil, view, unused, forAnyone},
	{"GET /metrics", (*server).metrics, nil, view, unused, forRead},
	{"GET /openapi.json", (*server).document, nil, view, unused, forRead},
	{"GET /ui", (*server).webPage, nil, view, unused, forAnyone},
	{"GET /ui/{file...}", (*server).webFile, nil, view, unused, forAnyone},
}

// New returns the handler of every route.
func New(b Backend) http.Handler {
	s := &server{
		Backend: b, bodies: &guard.Bodies{Limit: b.Settings.MaxBody},
		lanes: &guard.Lanes{Width: b.Settings.MaxConcurrent}, watchers: &guard.Lanes{Width: maxWatchers}, relayed: &guard.Lanes{Width: 2 * maxWatchers},
		log: newChangeLog(b.Logger, b.Access), fleet: fleet.NewReader(b.Scheduler.Candidates),
	}
	mux, methods := http.NewServeMux(), map[string][]string{}
	for _, r := range routes {
		mux.Handle(r.pattern, s.handler(r))
		method, path, _ := strings.Cut(r.pattern, " ")
		methods[path] = append(methods[path], method)
	}
	// The mux's own refusals are plain text.
	for path, allowed := range methods {
		mux.Handle(path, s.handler(route{pattern: "other", kind: view, scope: forRead, handle: func(_ *server, c call) error {
			c.w.Header().Set("Allow", strings.Join(allowed, ", "))
			return refuse(http.StatusMethodNotAllowed, "%s takes %s", path, strings.Join(allowed, ", "))
		}}))
	}
	mux.Handle("/", s.handler(route{pattern: "other", kind: view, scope: forRead, handle: func(*server, call) error {
		return refuse(http.StatusNotFound, "there is no such route; /openapi.json lists them, and a slash in an id is written %%2F")
	}}))
	return mux
}

func (s *server) handler(r route) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		recorded := &response{ResponseWriter: w}
		defer func() { s.Metrics.Responded(r.pattern, recorded.status) }() // a forwarded answer that breaks off ends in a panic
		if err := s.serve(r, call{Request: request, w: recorded}, w); err != nil {
			writeProblem(recorded, err)
		}
	}
}

func (s *server) serve(r route, c call, raw http.ResponseWriter) (err error) {
	if err := s.admit(r, &c); err != nil {
		return err
	}
	if r.kind == view {
		return s.answer(r, c)
	}
	if r.kind == watch {
		defer c.endWhenRevoked()()
		defer func() {
			if err != nil {
				err = cmp.Or(c.revoked(), err)
			}
		}()
	}
	if c.query, err = parseQuery(c.URL.RawQuery, r.parameters); err != nil {
		return err
	}
	if c.ContentLength != 0 {
		c.body, err = s.bodies.Read(raw, c.Request)
		defer s.bodies.Release(c.body)
		if err != nil {
			return err
		}
	}
	if s.Replicas != nil && r.state != unused {
		return s.serveAtLeader(r, c)
	}
	return s.answer(r, c)
}

// answer runs a route's handler in its lane, and logs what that changed.
func (s *server) answer(r route, c call) error {
	if r.kind == work {
		if err := s.lanes.Enter(""); err != nil {
			return err
		}
		defer s.lanes.Leave("")
	}
	if r.kind == watch {
		if s.watchers.Enter("") != nil {
			return refuse(http.StatusTooManyRequests, "%d calls already wait for requests or read events, which is the limit; try again later", maxWatchers)
		}
		defer s.watchers.Leave("")
	}
	if r.scope == forAnyone || r.scope == forRead {
		return r.handle(s, c)
	}
	c.change = &change{id: c.PathValue("id")}
	err := r.handle(s, c)
	s.log.record(r, c, err)
	return err
}

// parseQuery refuses what it doesn't know: a misspelled dry_run must not reserve.
func parseQuery(raw string, known []string) (url.Values, error) {
	if raw == "" {
		return nil, nil
	}
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, invalid(fmt.Errorf("the query is malformed: %w", err))
	}
	for name, values := range query {
		if len(known) == 0 {
			return nil, refuse(http.StatusBadRequest, "the parameter %.40q is unknown; this route takes none", name)
		}
		if !slices.Contains(known, name) || len(values) > 1 && name != "label" {
			return nil, refuse(http.StatusBadRequest, "the parameter %.40q is unknown or repeated; this route takes %q", name, known)
		}
	}
	return query, nil
}
