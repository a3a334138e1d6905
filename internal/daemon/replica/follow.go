package replica

import (
	"context"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/internal/state/durable"
	"github.com/berth-scheduler/berth/internal/state/etcd"
	"github.com/berth-scheduler/berth/internal/state/store"
)

// checkCopyEvery is how often a follower makes sure that its scheduler has taken all stored work.
const checkCopyEvery = 2 * time.Second

// A warmCopy is a copy that one goroutine may check while another keeps it up to date.
type warmCopy struct {
	mu   sync.Mutex
	copy *durable.Copy
}

func (w *warmCopy) Replace(all store.Records) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.copy.Replace(all)
}

func (w *warmCopy) Apply(changes store.Records) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.copy.Apply(changes)
}

func (w *warmCopy) check() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.copy.Check()
}

// follow gets in line, and keeps the copy up to date until the replica has won.
func (r *Replica) follow(membership *etcd.Membership) (etcd.Victory, error) {
	won, failed := membership.Campaign(r.options.Config.Advertise), make(chan error, 1)
	candidates, reservations := r.options.Scheduler.Size()
	r.logger.Info("joined the replicas", "candidates", candidates, "reservations", reservations)
	defer inBackground(r.running, func(ctx context.Context) { failed <- r.link.tail.Follow(ctx) })()
	check := time.NewTicker(checkCopyEvery)
	defer check.Stop()
	for wasSound := true; ; {
		err := r.link.copy.check()
		if err != nil && wasSound {
			r.logger.Error("this replica's configuration does not fit the stored state, so it would not be able to take over", "error", err)
		} else if err == nil {
			r.reported = ""
			r.routes.setObstacle("")
		}
		wasSound = err == nil
		r.canLead.Store(wasSound)
		select {
		case victory := <-won:
			return victory, nil
		case err := <-failed:
			return etcd.Victory{}, err
		case <-membership.Ended():
			return etcd.Victory{}, etcd.ErrLeaseEnded
		case <-check.C:
		}
	}
}
