package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/internal/state/store"
)

// TakeAlone returns a store for a program that is no replica, such as an import. It fails if a replica runs.
// It wins the election as a replica does, so one that starts meanwhile waits until the store is closed.
func (c *Client) TakeAlone(ctx context.Context, logger hclog.Logger) (_ store.Store, err error) {
	roster, err := c.Roster(ctx)
	if err != nil {
		return nil, err
	} else if roster.Leader != 0 {
		return nil, c.inUse(roster.LeaderURL)
	}
	membership, err := c.Join(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Leave(context.WithoutCancel(ctx), membership.ID()))
		}
	}()
	select {
	case victory := <-membership.Campaign(""):
		term, err := victory.Begin(ctx, c.Tail(noCopy{}), logger)
		if err != nil {
			return nil, err
		}
		return loneTerm{term, membership.ID()}, nil
	case <-time.After(c.patience()):
		return nil, c.inUse("")
	}
}

// ErrInUse means that a replica runs on the prefix.
var ErrInUse = errors.New("the prefix is in use")

func (c *Client) inUse(leader string) error {
	return fmt.Errorf("%w by %s; stop every replica, or choose another prefix. One that was killed holds its place for %v", ErrInUse, cmp.Or(leader, "another program"), c.config.Lease)
}

type noCopy struct{}

func (noCopy) Replace(store.Records) error { return nil }
func (noCopy) Apply(store.Records) error   { return nil }

type loneTerm struct {
	*Term
	id ID
}

func (t loneTerm) Close() error {
	return errors.Join(t.Term.Close(), t.client.Leave(context.Background(), t.id))
}
