package client

import (
	"context"
	"net/http"
	"sync"
	"time"
)

// Readiness is what a daemon's /readyz says.
type Readiness struct {
	Ready bool `json:"ready"`
	// Answered is false if the daemon could not be asked, so that it may well be ready.
	Answered bool   `json:"answered"`
	Reason   string `json:"reason,omitempty"`
}

// Cluster says who leads.
func (c *Client) Cluster(ctx context.Context) (Item[Cluster], error) {
	return fetch[Cluster](ctx, c, call{method: http.MethodGet, path: "/v1/cluster"}, "leader")
}

// readiness returns an error if no daemon answers.
func (c *Client) readiness(ctx context.Context) (Readiness, error) {
	_, err := fetch[struct{}](ctx, c, call{method: http.MethodGet, path: "/readyz"}, "status")
	if e := asCallError(err); e.status == http.StatusServiceUnavailable {
		return Readiness{Answered: true, Reason: e.detail}, nil
	}
	return Readiness{Ready: err == nil, Answered: err == nil}, err
}

// AskReplicas asks each replica whether it is ready, and returns the answers by URL.
// The addresses come from the daemon and not from the user, so they get no token. /readyz needs none.
func (c *Client) AskReplicas(ctx context.Context, cluster Cluster) map[string]Readiness {
	const longest = 2 * time.Second // an address that only other replicas can reach must not hold up a command
	answers := map[string]Readiness{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, r := range cluster.Replicas {
		asking.Go(func() {
			replica := Client{server: r.Value.URL, timeout: min(c.timeout, longest), http: c.http}
			answer, err := replica.readiness(ctx)
			if err != nil {
				answer.Reason = "it cannot be reached from here"
			}
			mu.Lock()
			defer mu.Unlock()
			answers[r.Value.URL] = answer
		})
	}
	asking.Wait()
	return answers
}

// Differences names what a replica runs that the leader doesn't: "configuration", "plugins" or both.
// While nobody leads, the replica is compared with the one that answered.
func (c Cluster) Differences(r Replica) (in []string) {
	for _, other := range c.Replicas {
		if other.Value.URL != c.Leader && (c.Leader != "" || other.Value.URL != c.Self) {
			continue
		}
		if r.Configuration != other.Value.Configuration {
			in = append(in, "configuration")
		}
		if r.Plugins != other.Value.Plugins {
			in = append(in, "plugins")
		}
		break
	}
	return in
}
