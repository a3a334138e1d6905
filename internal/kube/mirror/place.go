package mirror

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// A vacancy is the room of a member that has failed or gone, and may soon be replaced.
type vacancy struct {
	room  *booking
	since time.Time
}

func (p *pod) vacate() {
	if seat, seated := p.seat(); seated && p.booking != nil && !p.booking.held {
		p.group.vacancies[seat.Slot] = vacancy{p.booking, time.Now()}
	}
}

// keptRoom forgets the vacancies that are filled, too old, or of a group that no longer runs, and lists the rest.
func (g *group) keptRoom(keptFor time.Duration) (rooms []*booking) {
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

// Place decides where a group's pods would go, beside all bound pods and holds. It also leaves the
// room that a preemption is freeing, and for a while that of other groups' lost members. Only a
// plan on its pods makes the decision a hold.
func (m *Mirror) Place(ctx context.Context, r berth.Request, own types.NamespacedName, keptFor time.Duration) (berth.Decision, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var spokenFor []*booking
	for p := range m.nominated {
		if p.booking == nil {
			spokenFor = append(spokenFor, &booking{node: p.Status.NominatedNodeName, footprint: objects.Footprint(p.Pod)})
		}
	}
	for name, g := range m.groups {
		if name != own {
			spokenFor = append(spokenFor, g.keptRoom(keptFor)...)
		}
	}
	for _, b := range spokenFor {
		if n := m.nodes[b.node]; n != nil {
			n.bookings[b] = struct{}{}
			m.recount(n)
			defer m.recount(n)
			defer delete(n.bookings, b)
		}
	}
	return m.scheduler.Schedule(ctx, r, berth.DryRun(), berth.Explain(), engine.OfferedSpec())
}
