package mirror

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// An Outcome is how a node fares for a pod.
type Outcome struct {
	Total float64
	// Rejection is empty if the pod may go there.
	Rejection string
	// Doubtful marks a rejection that kube-scheduler would have made itself, had it seen the same cluster.
	Doubtful bool
}

const heldForGang = "its room is held for a gang"

var rankings = sync.Pool{New: func() any { return new(engine.Ranking) }}

// Judge runs a pod's filters and scorers over some nodes. An error of the kind
// [berth.ErrInvalid] is the pod's own fault.
func (m *Mirror) Judge(ctx context.Context, object *corev1.Pod, r berth.Request, nodes []string) ([]Outcome, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.judge(ctx, object, r, nodes)
}

func (m *Mirror) judge(ctx context.Context, object *corev1.Pod, r berth.Request, nodes []string) ([]Outcome, error) {
	if seat, seated := m.seatOf(object); seated {
		return m.judgeMember(object.UID, seat, nodes), nil
	}
	ranking, _ := rankings.Get().(*engine.Ranking)
	defer rankings.Put(ranking)
	r.Only = append([]string{}, nodes...)
	// kube-scheduler has seen to cordons, and lets the pods that tolerate them pass.
	if err := m.scheduler.Rank(ctx, r, ranking, engine.PastCordons()); err != nil {
		return nil, err
	}
	outcomes, beside := make([]Outcome, len(nodes)), m.besideHolds(object)
	for i, name := range nodes {
		total, survived := ranking.Total(name)
		n := m.nodes[name]
		switch {
		case n == nil || n.object == nil:
			outcomes[i] = Outcome{Rejection: "Berth has not seen the node yet", Doubtful: true}
		case !survived:
			verdict, _ := ranking.Verdict(name)
			if outcomes[i].Rejection = verdict.Reason; verdict.RejectedBy == engine.RejectedByCapacity {
				if outcomes[i].Doubtful = true; len(n.held) > 0 {
					outcomes[i].Rejection += ", as " + heldForGang
				}
			}
		case len(n.held) > 0 && !beside.fits(name, n):
			outcomes[i].Rejection = heldForGang
		default:
			outcomes[i].Total = total
		}
	}
	return outcomes, nil
}

// seatOf also believes the pod itself, which kube-scheduler may have seen pinned first.
func (m *Mirror) seatOf(object *corev1.Pod) (objects.Seat, bool) {
	if p := m.pods[object.UID]; p != nil {
		if seat, seated := p.seat(); seated {
			return seat, true
		}
	}
	plan, _ := objects.ReadPlan(object)
	seat, seated := plan.Seats[object.UID]
	return seat, seated && inGroup(object)
}

// judgeMember asks no filter: the plan has passed them, and they would count the
// member's own hold against it. No more of a group starts once its plan is broken.
func (m *Mirror) judgeMember(uid types.UID, seat objects.Seat, nodes []string) []Outcome {
	var broken error
	if p := m.pods[uid]; p != nil && p.group != nil {
		broken = m.brokenHold(p.group)
	}
	outcomes := make([]Outcome, len(nodes))
	for i, name := range nodes {
		if name != seat.Node {
			outcomes[i].Rejection = "the pod's gang has it on another node"
		} else if broken != nil {
			outcomes[i] = Outcome{Rejection: "the gang cannot start whole: " + broken.Error(), Doubtful: true}
		}
	}
	return outcomes
}

// AdmitsWithout reports whether a pod could go to a node once some pods have left it.
func (m *Mirror) AdmitsWithout(ctx context.Context, object *corev1.Pod, r berth.Request, node string, victims []types.UID) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, uid := range slices.Compact(slices.Sorted(slices.Values(victims))) {
		if p := m.pods[uid]; p != nil && p.booking != nil {
			m.unbook(p.booking)
			defer m.book(p.booking)
		}
	}
	outcomes, err := m.judge(ctx, object, r, []string{node})
	return err == nil && outcomes[0].Rejection == "", err
}
