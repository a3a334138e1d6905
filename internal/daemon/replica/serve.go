package replica

import (
	"context"
	"errors"
	"time"

	"github.com/berth-scheduler/berth/internal/daemon/api"
)

const (
	// holdFor is how long a call waits for a leader. That hides a handover from clients, and leaves them a prompt 503 if none comes.
	holdFor    = 2 * time.Second
	retryEvery = 100 * time.Millisecond
)

// Serve answers a call if this replica leads, and forwards it if another does. Between two leaders, it holds the call for a moment.
func (r *Replica) Serve(c api.LeaderCall) error {
	for began := time.Now(); ; {
		now := r.routes.enter()
		if now.term != nil {
			return now.term.serve(c)
		}
		err := now.unavailable()
		switch {
		case wasForwarded(c.Request) && (now.isOther || now.withoutEtcd != ""): // the sender tries again, so no call goes in a circle
			return decline(c.Writer)
		case now.withoutEtcd != "", now.isOther && now.leader.unreachable != nil:
			return err
		case now.isOther:
			if err = r.forward(c, now.leader); !errors.Is(err, errNotTaken) {
				return err
			}
		}
		if time.Since(began) >= holdFor {
			return unavailable(err.Error())
		}
		select {
		case <-now.changed:
		case <-time.After(retryEvery):
		case <-c.Request.Context().Done():
			return c.Request.Context().Err()
		}
	}
}

func (r *Replica) forward(c api.LeaderCall, to *leader) error {
	ctx, cancel := context.WithCancelCause(c.Request.Context())
	defer cancel(nil)
	defer context.AfterFunc(to.calls, func() { cancel(errors.New("it has lost its place, or cannot be reached")) })()
	if c.Waits {
		defer context.AfterFunc(r.running, func() { cancel(api.ErrStopping) })()
	}
	return r.forwarder.forward(ctx, c, to.url)
}
