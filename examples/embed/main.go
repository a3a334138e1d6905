// Command embed is a job dispatcher with Berth inside it. A filter of its own
// keeps tenants apart, and a stock scorer spreads the load.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/sdk"
)

// tenantsApart rejects a worker that runs another tenant's jobs. The engine
// checks again as it reserves, so this holds however many goroutines dispatch.
type tenantsApart struct{}

func (tenantsApart) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	tenant, ok := b.Request().Label("tenant")
	if !ok {
		return sdk.BadRequest("the label tenant is missing")
	}
	own := b.Members(sdk.MemberQuery{Label: "tenant", Value: tenant})
	for i, all := range b.Members(sdk.MemberQuery{}) {
		if all > own[i] {
			v.Reject(i, "runs another tenant's jobs")
		}
	}
	return nil
}

type job struct {
	id, tenant string
	slots      int64
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	apart := sdk.Define(sdk.Manifest{Name: "tenants-apart"}, func() *tenantsApart { return new(tenantsApart) })
	s, err := berth.New(ctx, berth.Config{Profiles: map[string]berth.Profile{"default": {
		Filters: []berth.Entry{{Native: &apart}},
		Scorers: []berth.Entry{{Plugin: "builtin:least-allocated"}},
	}}})
	if err != nil {
		return err
	}
	defer s.Close()
	err = s.Put(
		berth.Candidate{ID: "large", Capacity: berth.Resources{"slots": berth.Units(8)}},
		berth.Candidate{ID: "small", Capacity: berth.Resources{"slots": berth.Units(4)}},
	)
	if err != nil {
		return err
	}

	queue := []job{{"render", "red", 2}, {"backup", "blue", 1}, {"report", "green", 1}, {"resize", "red", 4}}
	for len(queue) > 0 {
		var running []string
		if running, queue, err = dispatch(ctx, s, queue); err != nil {
			return err
		}
		if len(running) == 0 {
			return fmt.Errorf("%d jobs fit nowhere", len(queue))
		}
		for _, id := range running { // a real dispatcher would wait for each to end
			fmt.Println(id, "is done")
			if err := s.Release(id); err != nil {
				return err
			}
		}
	}
	return nil
}

// dispatch starts the jobs that fit, and returns the rest.
func dispatch(ctx context.Context, s *berth.Scheduler, queue []job) (running []string, waiting []job, err error) {
	for _, j := range queue {
		d, err := s.Schedule(ctx, berth.Request{
			ID:     j.id,
			Labels: map[string]string{"tenant": j.tenant},
			Demand: berth.Resources{"slots": berth.Units(j.slots)},
		})
		switch {
		case err != nil:
			return nil, nil, err
		case d.Status == berth.StatusPlaced:
			fmt.Printf("%s (%s) runs on %s\n", j.id, j.tenant, d.Placements[0].Candidate)
			running = append(running, j.id)
		default:
			fmt.Printf("%s (%s) waits: %s\n", j.id, j.tenant, d.Reason)
			waiting = append(waiting, j)
		}
	}
	return running, waiting, nil
}
