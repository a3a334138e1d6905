package replica

import (
	"context"
	"time"
)

// silentFor is how long the leader may fail to answer before it counts as unreachable. That outlasts a
// failover with the default lease, so a leader's death doesn't take all followers out of a load balancer.
const silentFor = 8 * time.Second

// keepInTouch pings the leader until the context ends. etcd cannot tell that the way between two replicas is
// broken. Without the pings, a follower would stay ready, and its forwarded calls would hang until TCP gave up.
func (r *Replica) keepInTouch(ctx context.Context) {
	r.checkOwnAddress(ctx)
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	var pinged *leader
	var heard time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		now := r.routes.now()
		if !now.isOther {
			continue
		}
		if pinged == nil || pinged.id != now.leader.id {
			heard = time.Now()
		}
		pinged = now.leader
		attempt, cancel := context.WithTimeout(ctx, silentFor/2)
		err := r.forwarder.ping(attempt, pinged.url)
		cancel()
		if err == nil {
			heard = time.Now()
		}
		if wasUnreachable := pinged.unreachable != nil; wasUnreachable && err == nil {
			r.routes.setUnreachable(pinged, nil)
			r.logger.Info("the leader can be reached again", "leader", pinged.url)
		} else if !wasUnreachable && time.Since(heard) >= silentFor && ctx.Err() == nil {
			r.routes.setUnreachable(pinged, err)
			r.logger.Warn("the leader cannot be reached; check the network, its etcd.advertise, and replica_ca", "leader", pinged.url, "error", err)
		}
	}
}

// checkOwnAddress reveals a wrong address now, and not at the failover that makes this replica the leader.
// It only warns, because some networks don't lead a machine back to itself.
func (r *Replica) checkOwnAddress(ctx context.Context) {
	attempt, cancel := context.WithTimeout(ctx, silentFor/2)
	defer cancel()
	if err := r.forwarder.ping(attempt, r.options.Config.Advertise); err != nil && r.running.Err() == nil {
		r.logger.Warn("this replica cannot reach itself at its etcd.advertise, so the others may not either; check that and replica_ca", "error", err)
	}
}
