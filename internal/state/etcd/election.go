package etcd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

// ErrLeaseEnded means that a replica has lost its place in the election.
var ErrLeaseEnded = errors.New("its lease in etcd has ended")

// An ID names one membership. A replica that joins again gets another.
type ID = clientv3.LeaseID

// A Membership is a replica's place among the others. It lasts while the replica renews a lease.
type Membership struct {
	client  *Client
	session *concurrency.Session
}

// Join takes a lease, and renews it until the membership is left or the client is closed.
func (c *Client) Join(ctx context.Context) (*Membership, error) {
	if err := c.claimPrefix(ctx); err != nil {
		return nil, err
	}
	lease, err := try(ctx, c, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
		return c.etcd.Grant(ctx, int64(c.config.Lease/time.Second)) // one that is granted twice just runs out
	})
	if err != nil {
		return nil, err
	}
	session, err := concurrency.NewSession(c.etcd, concurrency.WithLease(lease.ID))
	if err != nil {
		return nil, c.explain(err)
	}
	return &Membership{c, session}, nil
}

// ID returns the id by which a [Roster] knows the membership.
func (m *Membership) ID() ID { return m.session.Lease() }

// Ended is closed once the lease could not be renewed in time.
func (m *Membership) Ended() <-chan struct{} { return m.session.Done() }

// Describe tells the other replicas about this one.
func (m *Membership) Describe(ctx context.Context, self Member) error {
	value, _ := json.Marshal(self) // it has only strings
	key := fmt.Sprintf("%s%x", m.client.keys.members, m.ID())
	_, err := m.client.transact(ctx, nil, clientv3.OpPut(key, string(value), clientv3.WithLease(m.ID())))
	return err
}

// A Victory is a replica's proof that it has won the election.
type Victory struct {
	client *Client
	// key is the replica's key in the election, and created is the revision that made it.
	key     string
	created int64
}

// Campaign puts the replica in line, and returns at once. The channel gets a value when all replicas
// that came earlier have left. The campaign lasts as long as the membership.
func (m *Membership) Campaign(url string) <-chan Victory {
	const pause = 100 * time.Millisecond
	won := make(chan Victory, 1)
	go func() {
		election := concurrency.NewElection(m.session, strings.TrimSuffix(m.client.keys.election, "/"))
		// A campaign fails with the member of etcd that serves it. The next one keeps the place in the line.
		// It must also fail if that member loses the others, or it would never hear that its turn has come.
		for election.Campaign(clientv3.WithRequireLeader(m.client.etcd.Ctx()), url) != nil {
			select {
			case <-m.Ended():
				return
			case <-time.After(pause):
			}
		}
		won <- Victory{m.client, election.Key(), election.Rev()}
	}()
	return won
}

// Leave ends a membership at once, so that the next replica need not wait for its lease. It may be one of an earlier client.
func (c *Client) Leave(ctx context.Context, id ID) error {
	_, err := try(ctx, c, func(ctx context.Context) (*clientv3.LeaseRevokeResponse, error) { return c.etcd.Revoke(ctx, id) })
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return nil
	}
	return err
}
