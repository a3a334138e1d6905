package etcd

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// A Member is what a replica tells the others of itself.
type Member struct {
	URL string `json:"url"`
	// Configuration and Plugins are digests, which are the same on replicas that would decide alike.
	Configuration string `json:"configuration"`
	Plugins       string `json:"plugins"`
}

// A Roster lists the replicas at one moment.
type Roster struct {
	// Leader is 0 if there is none.
	Leader ID
	// LeaderURL is empty without a leader, and while an import has the leader's place.
	LeaderURL string
	// Members is sorted by URL.
	Members []Member
}

// Roster returns who has joined, and who leads.
func (c *Client) Roster(ctx context.Context) (r Roster, err error) {
	found, err := c.get(ctx, c.keys.replicas, clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
	if err != nil {
		return r, err
	}
	for _, stored := range found.Kvs {
		var member Member
		switch key := string(stored.Key); {
		case strings.HasPrefix(key, c.keys.election) && r.Leader == 0: // the oldest key leads
			r.Leader, r.LeaderURL = ID(stored.Lease), string(stored.Value)
		case strings.HasPrefix(key, c.keys.members) && json.Unmarshal(stored.Value, &member) == nil:
			r.Members = append(r.Members, member)
		}
	}
	slices.SortStableFunc(r.Members, func(a, b Member) int { return cmp.Compare(a.URL, b.URL) })
	return r, nil
}

// Observe calls a function with the roster, or with why that cannot be read, until the context ends.
// It does so after each change. It also does so twice a second, because a silent watch doesn't tell whether etcd is still there.
func (c *Client) Observe(ctx context.Context, seen func(Roster, error)) {
	tick := time.NewTicker(500 * time.Millisecond)
	defer tick.Stop()
	changed := make(chan struct{}, 1)
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { c.signalChanges(ctx, changed) })
	for {
		roster, err := c.Roster(ctx)
		if ctx.Err() != nil {
			return
		}
		seen(roster, err)
		select {
		case <-ctx.Done():
		case <-tick.C:
		case <-changed:
		}
	}
}

func (c *Client) signalChanges(ctx context.Context, changed chan<- struct{}) {
	for ctx.Err() == nil {
		// The notice that the watch was created covers a change that came just before it.
		changes, stop := c.watch(ctx, c.keys.replicas, clientv3.WithCreatedNotify())
		for range changes {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
		stop()
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}
