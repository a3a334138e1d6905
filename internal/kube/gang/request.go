package gang

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/kube/rules"
)

// A request is an order as the queue takes it.
type request struct {
	berth.Request
	*order
	// membersOf has the indexes of the members, by the name of their role in the request. That is "" if it has no roles.
	membersOf map[string][]int
	// nodes says where the pods of its largest role may go.
	nodes rules.Nodes
}

// A kind is the members of one role that may go to the same nodes. A role
// has several if its pods differ in that, as when each has a volume in a zone of its own.
type kind struct {
	engine.Role
	role    string
	nodes   rules.Nodes
	members []int
}

// newRequest makes the request for an order in one domain. The narrowing applies to the nodes that each pod's own spec allows.
func newRequest(id string, o *order, env environment, neighbours *rules.Neighbours, narrow func(*rules.Nodes)) (*request, error) {
	kinds, err := kindsOf(o, env, neighbours, narrow)
	if err != nil {
		return nil, err
	}
	r := &request{Request: baseRequest(id, podsOf(o.members)), order: o, membersOf: map[string][]int{}, nodes: kinds[0].nodes}
	r.Profile, r.Queue, r.Spec = o.members[0].Request.Profile, o.members[0].Request.Queue, map[string]json.RawMessage{}
	for _, k := range slices.Backward(kinds) { // of equal roles, the picker slices the last
		k.Count, k.Labels = len(k.members), labelsOf(podsOf(pick(o.members, k.members)), neighbours)
		if len(kinds) == 1 {
			r.Count, r.Demand, r.Labels, r.Spec, k.Name = k.Count, k.Demand, k.Labels, k.Spec, ""
		} else {
			r.Roles = append(r.Roles, k.Role)
		}
		r.membersOf[k.Name] = k.members
	}
	if o.topology != nil {
		r.Spec[objects.TopologyKey] = objects.MustJSON(o.topology)
	}
	return r, nil
}

func kindsOf(o *order, env environment, neighbours *rules.Neighbours, narrow func(*rules.Nodes)) (kinds []*kind, err error) {
	kindsIn := map[string]int{} // by role
	for i, m := range o.members {
		nodes, err := nodeRules(m.Pod, env)
		if err != nil {
			return nil, err
		}
		narrow(&nodes)
		role, spec := objects.RoleOf(m.Pod), maps.Clone(m.Request.Spec)
		delete(spec, objects.TopologyKey)
		nodes.AddTo(spec)
		if err := neighbours.AddLimits(m.Pod, spec); err != nil {
			return nil, err
		}
		at := slices.IndexFunc(kinds, func(k *kind) bool { return k.role == role && maps.EqualFunc(k.Spec, spec, slices.Equal) })
		if at < 0 {
			name := role
			kindsIn[role]++
			if kindsIn[role] > 1 {
				name = fmt.Sprint(role, " ", kindsIn[role])
			}
			at, kinds = len(kinds), append(kinds, &kind{Role: engine.Role{Name: name, Demand: m.Request.Demand, Spec: spec}, role: role, nodes: nodes})
		}
		if len(kinds) > abi.MaxRoles {
			return nil, fmt.Errorf("its pods are of over %d kinds, by their roles and by the nodes that their volumes allow", abi.MaxRoles)
		}
		kinds[at].members = append(kinds[at].members, i)
	}
	if o.members[0].Topology.SliceSize > 1 && kindsIn[kinds[0].role] > 1 {
		return nil, errors.New("the pods of its slices differ in their volumes' zones, their host ports or their anti-affinity")
	}
	return kinds, nil
}

// baseRequest has what a gang's pods say together. The gang has an estimate only if each pod has one.
func baseRequest(id string, pods []*corev1.Pod) berth.Request {
	r := berth.Request{ID: id, Priority: int(schedulinghelper.PodPriority(pods[0])), Labels: sharedLabels(pods)}
	estimates := make([]time.Duration, len(pods))
	for i, pod := range pods {
		estimates[i], _ = objects.Estimate(pod) // a faulty one counts as none
		r.NeverPreempts = r.NeverPreempts || pod.Spec.PreemptionPolicy != nil && *pod.Spec.PreemptionPolicy == corev1.PreemptNever
	}
	if slices.Min(estimates) > 0 {
		r.Estimate = berth.Duration(slices.Max(estimates))
	}
	return r
}

func sharedLabels(pods []*corev1.Pod) map[string]string {
	labels := objects.Identity(pods[0], "").Labels
	for key, value := range pods[0].Labels {
		if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { own, has := pod.Labels[key]; return !has || own != value }) {
			delete(labels, key)
		}
	}
	return labels
}

// labelsOf returns the labels that some pods share, and the marks that any of them has.
func labelsOf(pods []*corev1.Pod, neighbours *rules.Neighbours) map[string]string {
	labels := sharedLabels(pods)
	for _, pod := range pods {
		neighbours.Mark(pod, labels)
	}
	return labels
}

func pick(members []objects.Member, indexes []int) []objects.Member {
	picked := make([]objects.Member, len(indexes))
	for i, at := range indexes {
		picked[i] = members[at]
	}
	return picked
}

// seat gives the members of each role their nodes in the sequence of the placements. The picker keeps each slice together in it.
func (r *request) seat(placements []berth.Placement) map[types.UID]objects.Seat {
	seats, left := map[types.UID]objects.Seat{}, maps.Clone(r.membersOf)
	for _, p := range placements {
		role := p.Role
		if left[role] == nil { // a replacement's request has no roles, but its gang's reservation may
			role = ""
		}
		for _, i := range left[role][:min(p.Count, len(left[role]))] {
			seats[r.members[i].UID], left[role] = objects.Seat{Node: p.Candidate, Slot: r.slots[i]}, left[role][1:]
		}
	}
	return seats
}

// prepare makes the request of a gang that has no seats, or tells the gang why there is none.
func (c *Controller) prepare(ctx context.Context, g *gang, now time.Time) {
	g.history.startBackOff(now, c.BindTimeout)
	o, avoid := g.orders[0], g.history.avoided(now)
	r, err := newRequest(g.id, o, c.environment(g, now), &c.neighbours, func(n *rules.Nodes) { n.Avoid = avoid })
	if err == nil {
		err = c.vet(ctx, r.Request)
	}
	switch {
	case errors.Is(err, berth.ErrInvalid):
		g.notices = append(g.notices, notice{events.BadAnnotation, fmt.Sprintf("the group %s: %v", g.Name, err), podsOf(o.members)})
	case err != nil:
		g.refuse(g.roster, err, o.members...)
	case !now.Before(g.noPlanUntil):
		g.request = r
	}
}

// vet asks the plugins about a request in an empty cluster, because in a full one they would not see it.
// That keeps a gang with a faulty spec out of the queue, where others could be preempted for it.
func (c *Controller) vet(ctx context.Context, r berth.Request) error {
	const trustedFor = time.Minute
	specs := []map[string]json.RawMessage{{objects.TopologyKey: r.Spec[objects.TopologyKey]}}
	for _, role := range r.AllRoles() {
		specs = append(specs, rules.Without(role.Spec))
	}
	key := fmt.Sprint(r.Profile, r.Members(), string(objects.MustJSON(specs)))
	if _, vetted := c.settings.vetted.Get(key); vetted {
		return nil
	}
	d, err := c.queue.Engine.Schedule(ctx, r, engine.WhatIf(engine.Overlay{WithoutAny: true}), engine.Keeping(engine.Promises{}), engine.Explain())
	if errors.Is(err, berth.ErrInvalid) {
		return err
	}
	if slices.Contains(cmp.Or(d.Explain, new(engine.Explanation)).UnreadSpec, objects.TopologyKey) {
		return fmt.Errorf("no plugin of the profile %s reads its topology; choose one with the topology picker", r.Profile)
	}
	if d.Status == berth.StatusPlaced {
		c.settings.vetted.Set(key, nil, trustedFor)
	} else { // some plugins may not have been asked
		c.settings.vetted.Set(key, nil, retryAfter)
	}
	return nil
}
