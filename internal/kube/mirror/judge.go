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
	// MayBeStale marks a rejection that kube-scheduler would have made itself, had it seen the same cluster.
	// So the cause may be that the mirror is behind.
	MayBeStale bool
}

const (
	heldForGang    = "its room is held for a gang"
	promisedToGang = "its room is promised to a gang that waits"
)

var rankings = sync.Pool{New: func() any { return new(engine.Ranking) }}

// Judge runs a pod's filters and scorers over some nodes, as if some other pods had left.
// An error of the kind [berth.ErrInvalid] is the pod's own fault.
func (m *Mirror) Judge(ctx context.Context, object *corev1.Pod, r berth.Request, nodes []string, victims ...types.UID) ([]Outcome, error) {
	without := m.reservationsOf(victims)
	if outcomes, seated := m.judgeSeated(object, nodes, without); seated {
		return outcomes, nil
	}
	ranking, _ := rankings.Get().(*engine.Ranking)
	defer rankings.Put(ranking)
	r.Only = append([]string{}, nodes...)
	// kube-scheduler has already applied cordons, and lets the pods that tolerate them pass.
	if err := m.scheduler.Rank(ctx, r, ranking, engine.PastCordons(), engine.WhatIf(engine.Overlay{Without: without})); err != nil {
		return nil, err
	}

	guarded, arriving := m.expected(nodes, append(slices.Clip(victims), object.UID)...)
	besideHolds, err := m.scheduler.Room(guarded, engine.Overlay{Without: without, With: arriving})
	if err != nil {
		return nil, err
	}
	outcomes, footprint := make([]Outcome, len(nodes)), objects.Footprint(object)
	promised := m.promisedBefore(object, guarded)
	for i, name := range nodes {
		room, hasHolds := besideHolds[name]
		total, survived := ranking.Total(name)
		switch {
		case !survived:
			outcomes[i] = rejectionOf(ranking, name, hasHolds && promised[name] == nil)
		case promised[name] != nil && !room.Fits(onTopOf(promised[name], footprint)):
			outcomes[i].Rejection = promisedToGang
		case hasHolds && !room.Fits(footprint):
			outcomes[i].Rejection = heldForGang
		default:
			outcomes[i].Total = total
		}
	}
	return outcomes, nil
}

func rejectionOf(ranking *engine.Ranking, node string, hasHolds bool) Outcome {
	verdict, seen := ranking.Verdict(node)
	switch {
	case !seen:
		return Outcome{Rejection: "Berth has not seen the node yet", MayBeStale: true}
	case verdict.RejectedBy != engine.RejectedByCapacity:
		return Outcome{Rejection: verdict.Reason}
	case hasHolds:
		return Outcome{Rejection: verdict.Reason + ", as " + heldForGang, MayBeStale: true}
	}
	return Outcome{Rejection: verdict.Reason, MayBeStale: true}
}

func (m *Mirror) reservationsOf(pods []types.UID) (requests []string) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, uid := range pods {
		if p := m.pods[uid]; p != nil && p.booking != nil {
			requests = append(requests, p.booking.Request.ID)
		}
	}
	return requests
}

// seatOf also reads the pod's own plan, because kube-scheduler may see a pinned pod before the mirror does.
func (m *Mirror) seatOf(object *corev1.Pod) (objects.Seat, bool) {
	if p := m.pods[object.UID]; p != nil {
		if seat, seated := p.seat(); seated {
			return seat, true
		}
	}
	plan, _ := objects.ReadPlan(object)
	seat, seated := plan.Seats[object.UID]
	return seat, seated
}

// judgeSeated answers for a pod that a plan has seated. It asks no filter: the plan has passed them,
// and they would count the pod's own hold against it. Once a plan is broken, no more of its pods start.
func (m *Mirror) judgeSeated(object *corev1.Pod, nodes, without []string) (outcomes []Outcome, seated bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	seat, seated := m.seatOf(object)
	if !seated {
		return nil, false
	}
	var broken error
	if p := m.pods[object.UID]; p != nil && p.planner() != nil {
		broken = m.brokenHold(p.group, p.gang(), without)
	}
	outcomes = make([]Outcome, len(nodes))
	for i, name := range nodes {
		if name != seat.Node {
			outcomes[i].Rejection = "the pod's gang has it on another node"
		} else if broken != nil {
			outcomes[i] = Outcome{Rejection: "the gang cannot start whole: " + broken.Error(), MayBeStale: true}
		}
	}
	return outcomes, true
}
