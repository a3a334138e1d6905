package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue"
)

const (
	candidatesPath   = "/v1/candidates"
	endpointsPath    = "/v1/endpoints"
	requestsPath     = "/v1/requests"
	reservationsPath = "/v1/reservations"
	queuesPath       = "/v1/queues"
)

func onCandidate(method, id string) call {
	return call{method: method, path: pathOf(candidatesPath, id), ifMissing: "list the candidates with: berth get candidates"}
}

func onRequest(method, id string) call {
	return call{method: method, path: pathOf(requestsPath, id), ifMissing: "list the requests with: berth get requests"}
}

// Candidates lists all candidates.
func (c *Client) Candidates(ctx context.Context) (List[engine.CandidateState], error) {
	return allPages[engine.CandidateState](ctx, c, candidatesPath, nil)
}

// Candidate reads one candidate.
func (c *Client) Candidate(ctx context.Context, id string) (Item[engine.CandidateState], error) {
	return fetch[engine.CandidateState](ctx, c, onCandidate(http.MethodGet, id), "members")
}

// SetCordoned keeps new work off a candidate, or lets it on again. It is no sign of life of the candidate.
func (c *Client) SetCordoned(ctx context.Context, id string, cordoned bool) (Item[engine.CandidateState], error) {
	patch := onCandidate(http.MethodPatch, id)
	patch.body = fmt.Appendf(nil, `{"cordoned":%t}`, cordoned)
	return fetch[engine.CandidateState](ctx, c, patch, "members")
}

// Endpoints lists the gateway's endpoints.
func (c *Client) Endpoints(ctx context.Context) (List[engine.CandidateState], error) {
	return allPages[engine.CandidateState](ctx, c, endpointsPath, nil)
}

// Requests lists the requests that match a filter.
func (c *Client) Requests(ctx context.Context, filter queue.Filter) (List[queue.Status], error) {
	query := url.Values{}
	if filter.State != "" {
		query.Set("state", string(filter.State))
	}
	if filter.Queue != "" {
		query.Set("queue", filter.Queue)
	}
	for key, value := range filter.Labels {
		query.Add("label", key+"="+value)
	}
	return allPages[queue.Status](ctx, c, requestsPath, query)
}

// Request reads one request, with a reason that is worked out afresh.
func (c *Client) Request(ctx context.Context, id string) (Item[queue.Status], error) {
	return fetch[queue.Status](ctx, c, onRequest(http.MethodGet, id), "state")
}

// Submit is safe to repeat until the request has ended.
func (c *Client) Submit(ctx context.Context, r berth.Request) (Item[queue.Status], error) {
	body, err := json.Marshal(r)
	if err != nil {
		return Item[queue.Status]{}, err
	}
	return fetch[queue.Status](ctx, c, call{method: http.MethodPost, path: requestsPath, body: body}, "state")
}

// Cancel ends a request for good, whether it waits or runs.
func (c *Client) Cancel(ctx context.Context, id string) error {
	return c.send(ctx, onRequest(http.MethodDelete, id))
}

// Reservations lists the reservations on a candidate, or all of them if the id is empty.
func (c *Client) Reservations(ctx context.Context, candidate string) (List[Reservation], error) {
	query := url.Values{}
	if candidate != "" {
		query.Set("candidate", candidate)
	}
	return allPages[Reservation](ctx, c, reservationsPath, query)
}

// Reservation reads the reservation of one request.
func (c *Client) Reservation(ctx context.Context, id string) (Item[Reservation], error) {
	read := call{method: http.MethodGet, path: pathOf(reservationsPath, id), ifMissing: "list the reservations with: berth get reservations"}
	return fetch[Reservation](ctx, c, read, "placements")
}

// Queues lists the queues.
func (c *Client) Queues(ctx context.Context) (List[queue.Summary], error) {
	return allPages[queue.Summary](ctx, c, queuesPath, nil)
}

// Resources lists the use of each resource.
func (c *Client) Resources(ctx context.Context) (List[engine.ResourceUse], error) {
	return allPages[engine.ResourceUse](ctx, c, "/v1/resources", nil)
}

// Plugins lists the plugins of the daemon that answers. Other replicas may have others.
func (c *Client) Plugins(ctx context.Context) (p Plugins, err error) {
	if p.List, err = allPages[berth.PluginInfo](ctx, c, "/v1/plugins", nil); err == nil {
		err = json.Unmarshal(p.lastPage, &p)
	}
	return p, err
}

// Shadows lists the shadows and the canaries.
func (c *Client) Shadows(ctx context.Context) (s Shadows, err error) {
	if s.List, err = allPages[engine.ShadowReport](ctx, c, "/v1/shadows", nil); err == nil {
		err = json.Unmarshal(s.lastPage, &s)
	}
	return s, err
}

// Reload returns once the new configuration is live, or has been refused.
func (c *Client) Reload(ctx context.Context) (Item[Reload], error) {
	return fetch[Reload](ctx, c, call{method: http.MethodPost, path: "/v1/reload"}, "ok")
}

// RollBack goes back to the last good policy. With a version to go back from, it is for one daemon, and otherwise for all replicas.
func (c *Client) RollBack(ctx context.Context, from string) (Item[Rollback], error) {
	query := url.Values{}
	if from != "" {
		query.Set("from", from)
	}
	return fetch[Rollback](ctx, c, call{method: http.MethodPost, path: "/v1/rollback", query: query}, "to")
}

// UndoRollback has one daemon load the policy in its files again.
func (c *Client) UndoRollback(ctx context.Context) (Item[Reload], error) {
	return fetch[Reload](ctx, c, call{method: http.MethodDelete, path: "/v1/rollback"}, "ok")
}
