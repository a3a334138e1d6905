package berth_test

import (
	"context"
	"fmt"
	"log"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/sdk"
)

func Example() {
	ctx := context.Background()
	s, err := berth.Open(ctx, "testdata/berth.toml")
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
	err = s.Put(
		berth.Candidate{ID: "small", Capacity: berth.Resources{"cpu": berth.Units(4)}},
		berth.Candidate{ID: "large", Capacity: berth.Resources{"cpu": berth.Units(16)}},
	)
	fmt.Println(err)

	d, err := s.Schedule(ctx, berth.Request{ID: "job-1", Demand: berth.Resources{"cpu": berth.Units(2)}})
	fmt.Println(d.Status, d.Placements[0].Candidate, d.Placements[0].Score, err)
	fmt.Println(s.Release("job-1"))
	// Output:
	// <nil>
	// placed large 0.875 <nil>
	// <nil>
}

type healthy struct{}

func (healthy) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	for i, errorRate := range b.Metric("error_rate") {
		if errorRate > 0.05 {
			v.Reject(i, "too many errors")
		}
	}
	return nil
}

// A scheduler with no file at all, and a native filter of the program's own.
func ExampleNew() {
	ctx := context.Background()
	filter := sdk.Define(sdk.Manifest{Name: "healthy"}, func() *healthy { return new(healthy) })
	s, err := berth.New(ctx, berth.Config{Profiles: map[string]berth.Profile{"default": {
		Filters: []berth.Entry{{Native: &filter}},
		Scorers: []berth.Entry{{Plugin: "builtin:metric", Config: sdk.Config(`{"metric": "load"}`), Reverse: true}},
	}}})
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
	_ = s.Put(
		berth.Candidate{ID: "idle", Metrics: map[string]float64{"load": 0.1, "error_rate": 0.5}},
		berth.Candidate{ID: "busy", Metrics: map[string]float64{"load": 0.75, "error_rate": 0}},
	)

	d, _ := s.Schedule(ctx, berth.Request{ID: "query"}, berth.Explain(), berth.DryRun())
	winner, loser := d.Explain.Candidates[0], d.Explain.Candidates[1]
	fmt.Println(winner.ID, *winner.Total)
	fmt.Println(loser.ID, loser.Reason)
	// Output:
	// busy 0.25
	// idle too many errors
}

// A request waits until another gives its room back.
func ExampleScheduler_OpenQueue() {
	ctx := context.Background()
	s, err := berth.Open(ctx, "testdata/berth.toml")
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
	cpu := berth.Resources{"cpu": berth.Units(4)}
	_ = s.Put(berth.Candidate{ID: "node", Capacity: cpu})

	q, _ := s.OpenQueue(berth.QueueOptions{})
	first, _ := q.Submit(ctx, berth.Request{ID: "first", Demand: cpu})
	second, _ := q.Submit(ctx, berth.Request{ID: "second", Demand: cpu})
	fmt.Println(first.State, second.State, second.Position, second.Reason)

	_ = q.Cancel(ctx, "first")
	second, _ = q.Wait(ctx, "second")
	fmt.Println(second.State, second.Placements[0].Candidate)

	events, _ := q.Events(ctx, 0)
	for _, e := range events {
		fmt.Println(e.Seq, e.Kind, e.Request)
	}
	// Output:
	// placed waiting 1 0 of 1 candidates fit: 1 insufficient cpu
	// placed node
	// 1 placed first
	// 2 waiting second
	// 3 released first
	// 4 placed second
}
