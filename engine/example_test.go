package engine_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/sdk"
)

// fullCluster returns an engine with two nodes of 8 GPUs. The request "batch" fills one, and the other is cordoned.
func fullCluster() *engine.Engine {
	e, eight := engine.New(engine.Options{}), engine.Resources{"gpu": sdk.Units(8)}
	err := errors.Join(
		e.SetProfiles(map[string]engine.Profile{engine.DefaultProfile: {}}),
		e.Put(engine.Candidate{ID: "n1", Capacity: eight}, engine.Candidate{ID: "n2", Capacity: eight, Cordoned: true}),
		e.Restore(engine.Reservation{Request: engine.Request{ID: "batch", Demand: eight}, Placements: []engine.Placement{{Candidate: "n1", Count: 1}}}),
	)
	if err != nil {
		log.Fatal(err)
	}
	return e
}

var urgent = engine.Request{ID: "urgent", Demand: engine.Resources{"gpu": sdk.Units(4)}}

// A queue can tell from a refusal which changes are worth another try.
func ExampleRefusal() {
	d, _ := fullCluster().Schedule(context.Background(), urgent)

	fmt.Println(d.Reason)
	for _, cause := range d.Refusal.Causes {
		fmt.Printf("%s rejected %d; that may change with their %v\n", cause.By, cause.Candidates, cause.LiftedBy)
	}
	fmt.Println("new metrics may help:", d.Refusal.LiftedBy().Has(engine.LiftMetrics))
	// Output:
	// 0 of 2 candidates fit: 1 cordoned, 1 insufficient gpu
	// cordon rejected 1; that may change with their description
	// capacity rejected 1; that may change with their load
	// new metrics may help: false
}

// Would the urgent request fit if the batch job were gone?
func ExampleWhatIf() {
	e := fullCluster()

	d, _ := e.Schedule(context.Background(), urgent, engine.WhatIf(engine.Overlay{Without: []string{"batch"}}))
	fmt.Println(d.Status, "on", d.Placements[0].Candidate)

	for _, r := range e.Reservations("", engine.Page{}) {
		fmt.Println("really reserved:", r.Request.ID)
	}
	// Output:
	// placed on n1
	// really reserved: batch
}

func ExampleEngine_Room() {
	e := fullCluster()

	now, _ := e.Room([]string{"n1"}, engine.Overlay{})
	afterwards, _ := e.Room([]string{"n1"}, engine.Overlay{Without: []string{"batch"}})
	fmt.Println(now["n1"].Of("gpu").Free, afterwards["n1"].Of("gpu").Free)
	// Output: 0 8
}

// Preemption is a what-if decision, and then an exchange that makes it real.
func ExampleEngine_Exchange() {
	e, victims := fullCluster(), []string{"batch"}
	d, _ := e.Schedule(context.Background(), urgent, engine.WhatIf(engine.Overlay{Without: victims}))
	preemption := engine.Exchange{Release: victims, Reserve: []engine.Reservation{{Request: urgent, Placements: d.Placements}}}

	// If the plan is out of date, nothing changes.
	_ = e.SetCordoned("n1", true)
	err := e.Exchange(preemption)
	fmt.Println(errors.Is(err, engine.ErrNoRoom), e.Reservations("n1", engine.Page{})[0].Request.ID)

	_ = e.SetCordoned("n1", false)
	err = e.Exchange(preemption)
	fmt.Println(err, e.Reservations("n1", engine.Page{})[0].Request.ID)
	// Output:
	// true batch
	// <nil> urgent
}

func ExampleEngine_Subscribe() {
	e := fullCluster()
	stop := e.Subscribe(func(events []engine.Event) {
		for _, event := range events {
			fmt.Println(event.Seq, event.Kind, event.RequestID+event.CandidateID)
		}
	})
	defer stop()

	_, _ = e.Schedule(context.Background(), urgent)
	_, _ = e.Remove("n1")
	// Output:
	// 4 refused urgent
	// 5 lost batch
	// 6 removed n1
}

// A copy of the state starts from a snapshot, and follows the events at its own pace.
func ExampleEngine_Watch() {
	e := fullCluster()
	watcher := e.Watch(1 << 20) // before the snapshot, so that no event falls between the two
	defer watcher.Close()
	state := e.Snapshot()

	_ = e.Release("batch")
	_, _ = e.Schedule(context.Background(), urgent)

	events, missed, _ := watcher.Next(context.Background())
	state.Apply(events...)
	if missed > 0 {
		state = e.Snapshot()
	}
	fmt.Println(slices.Collect(maps.Keys(state.Reservations)))
	// Output: [urgent]
}
