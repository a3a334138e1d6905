package daemon

import (
	"context"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

// reportLostCandidates logs and counts the candidates that pass their ttl, until the context ends.
func (d *Daemon) reportLostCandidates(ctx context.Context) {
	const pendingBytes = 16 << 20
	watcher := d.scheduler.Watch(pendingBytes, engine.EventDescribed, engine.EventRemoved)
	defer watcher.Close()
	defer d.metrics.SetLost(0)
	lost := d.lostCandidates()
	for {
		d.metrics.SetLost(len(lost))
		events, missed, err := watcher.Next(ctx)
		if err != nil {
			return
		}
		for _, e := range events {
			switch id := e.CandidateID; {
			case e.Candidate == nil:
				delete(lost, id)
			case e.Candidate.Lost && !lost[id]:
				lost[id] = true
				d.logger.Warn("a candidate is lost, because it was not heard from within its ttl", "candidate", id)
			case !e.Candidate.Lost && lost[id]:
				delete(lost, id)
				d.logger.Info("a lost candidate is back", "candidate", id)
			}
		}
		if missed > 0 {
			lost = d.lostCandidates()
		}
	}
}

func (d *Daemon) lostCandidates() map[string]bool {
	lost := map[string]bool{}
	for _, c := range d.scheduler.Candidates(berth.Page{}) {
		if c.Lost {
			lost[c.ID] = true
		}
	}
	return lost
}
