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
