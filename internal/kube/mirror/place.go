package mirror

import (
	"context"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// A vacancy is the room of a member that has failed or gone, and may soon be replaced.
type vacancy struct {
	room  *berth.Reservation
	since time.Time
}

func (p *pod) vacate() {
	if seat, seated := p.seat(); seated && p.booking != nil && !isHold(p.booking) {
		p.group.vacancies[seat.Slot] = vacancy{p.booking, time.Now()}
	}
}

// keptRoom returns the room of the group's vacancies. It first forgets those that
// have been filled or are too old, and all of them if the group no longer runs.
func (g *group) keptRoom(keptFor time.Duration) (rooms []*berth.Reservation) {
	if len(g.vacancies) == 0 {
		return nil
	}
	running := false
	for p := range g.pods {
		if seat, seated := p.seat(); seated && objects.Live(p.Pod) {
			running = true
			delete(g.vacancies, seat.Slot)
		}
	}
	maps.DeleteFunc(g.vacancies, func(_ int, v vacancy) bool { return !running || time.Since(v.since) > keptFor })
	for _, v := range g.vacancies {
		rooms = append(rooms, v.room)
	}
	return rooms
}

// Place decides where a group's pods would go, beside all bound pods and holds. It leaves alone the
// room that a preemption is freeing, and for a while the room of other groups' lost members.
// The decision reserves nothing. It becomes a hold only when a plan is written on the pods.
func (m *Mirror) Place(ctx context.Context, r berth.Request, own types.NamespacedName, keptFor time.Duration) (berth.Decision, error) {
	overlay := engine.Overlay{With: m.spokenFor(own, keptFor)}
	return m.scheduler.Schedule(ctx, r, engine.WhatIf(overlay), berth.Explain(), engine.OfferedSpec())
}

// spokenFor returns the room of nominated pods, and of the vacancies of all groups but one.
// It returns only once the scheduler has every hold that the mirror has shown.
func (m *Mirror) spokenFor(own types.NamespacedName, keptFor time.Duration) (expected []berth.Reservation) {
	m.changing.Lock()
	defer m.changing.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	for p := range m.nominated {
		if p.booking == nil {
			expected = append(expected, expectedOn(objects.Identity(p.Pod, "").ID, objects.Footprint(p.Pod), p.Status.NominatedNodeName)...)
		}
	}
	for name, g := range m.groups {
		if name == own {
			continue
		}
		for _, lost := range g.keptRoom(keptFor) {
			// The lost pod's own id may belong to a new pod by now.
			expected = append(expected, expectedOn(fmt.Sprint("vacancy ", len(expected)), lost.Request.Demand, nodeOf(lost))...)
		}
	}
	return expected
}
