package gang

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// retryAfter is how soon a failed step is tried again if nothing changes. A plugin, for one, may recover without a sign.
const retryAfter = 15 * time.Second

// placeAll records a plan for each order that fits. An order that doesn't fit doesn't hold up those behind it.
func (c *Controller) placeAll(ctx context.Context, queue []*order) error {
	slices.SortFunc(queue, compareOrders)
	var passedOver []*order
	for _, o := range queue {
		if err := c.catchUp(ctx); err != nil {
			return err
		}
		chosen, plan := choose(o, passedOver, func(o *order) (objects.Plan, bool) { return c.plan(ctx, o) })
		if chosen == nil {
			passedOver = append(passedOver, o)
			continue
		}
		c.record(ctx, chosen, plan)
		if chosen != o { // the next pass starts from the front again
			return nil
		}
	}
	waiting := map[types.NamespacedName]bool{}
	for _, o := range passedOver {
		waiting[o.NamespacedName] = true
	}
	c.waiting.Store(int64(len(waiting)))
	return nil
}

// compareOrders puts the higher priority first, and then the older group. Names and slots break ties.
func compareOrders(a, b *order) int {
	return cmp.Or(
		cmp.Compare(schedulinghelper.PodPriority(b.members[0].Pod), schedulinghelper.PodPriority(a.members[0].Pod)),
		a.created().Compare(b.created()), cmp.Compare(a.String(), b.String()), cmp.Compare(a.slots[0], b.slots[0]))
}

// choose returns the order to place when it is o's turn, or nil if o doesn't fit. The room that
// o fits in may have appeared only just now, so the orders that were passed over are tried again first.
func choose(o *order, passedOver []*order, try func(*order) (objects.Plan, bool)) (*order, objects.Plan) {
	plan, fits := try(o)
	if !fits {
		return nil, objects.Plan{}
	}
	for _, ahead := range passedOver {
		itsPlan, fits := try(ahead)
		if fits {
			return ahead, itsPlan
		}
	}
	return o, plan
}

// created is when the group's oldest live pod was created.
func (r *roster) created() (oldest time.Time) {
	for _, p := range r.Pods {
		if objects.Live(p.Pod) && (oldest.IsZero() || p.CreationTimestamp.Time.Before(oldest)) {
			oldest = p.CreationTimestamp.Time
		}
	}
	return oldest
}

// key identifies an order. It changes whenever one of the order's pods does.
func (o *order) key() string {
	var key strings.Builder
	for _, m := range o.members {
		key.WriteString(string(m.UID) + m.ResourceVersion)
	}
	return key.String()
}

// plan seats an order's members, unless they didn't fit before and no room has appeared since.
func (c *Controller) plan(ctx context.Context, o *order) (_ objects.Plan, fits bool) {
	room := c.Mirror.RoomVersion()
	if failedAt, _ := c.failedOrders.Get(o.key()); failedAt == room {
		return objects.Plan{}, false
	}
	d, err := c.decide(ctx, o)
	switch pods := podsOf(o.members); {
	case ctx.Err() != nil:
	case errors.Is(err, berth.ErrInvalid):
		c.Events.Tell(events.BadAnnotation, fmt.Sprintf("the group %s: %v", o.Name, err), pods...)
	case err != nil:
		c.fail(o.roster, "placing", err, pods...)
	case d.Status != berth.StatusPlaced:
		c.Events.Tell(events.GroupDoesNotFit, fmt.Sprintf("the group %s waits for room: %s", o.Name, d.Reason), pods...)
	case slices.Contains(d.Explain.UnreadSpec, objects.TopologyKey):
		why := fmt.Errorf("no plugin of the profile %s reads its topology; choose one with the topology picker", o.request.Profile)
		c.tell(refusal(o.roster, why, o.members))
	default:
		return o.seat(d.Placements), true
	}
	c.failedOrders.Set(o.key(), room, retryAfter)
	return objects.Plan{}, false
}

// decide asks the scheduler for each of the order's domains in turn, until one has room.
func (c *Controller) decide(ctx context.Context, o *order) (d berth.Decision, err error) {
	nodes, r := c.Mirror.Nodes(), o.request
	for _, within := range o.domains {
		var ruledOut string
		r.Only, ruledOut = eligible(nodes, o.members[0].Pod, within)
		d, err = c.Mirror.Place(ctx, r, o.NamespacedName, c.BindTimeout)
		if d.Status != berth.StatusUnschedulable {
			break
		}
		if ruledOut != "" {
			d.Reason = withRuledOut(*d.Refusal, ruledOut)
		}
	}
	return d, err
}

// withRuledOut words a refusal for a pod's owner, who knows nothing of the request's list of nodes.
func withRuledOut(refusal engine.Refusal, ruledOut string) string {
	refusal.Causes = slices.Clone(refusal.Causes)
	for i, cause := range refusal.Causes {
		if cause.By == engine.RejectedByRequest {
			refusal.Causes[i].Reason = "ruled out"
		}
	}
	return refusal.String() + " (nodes ruled out: " + ruledOut + ")"
}

// seat gives the members their nodes in the sequence of the placements. The picker keeps each slice together in it.
func (o *order) seat(placements []berth.Placement) objects.Plan {
	plan := objects.Plan{Size: o.members[0].Size, Seats: map[types.UID]objects.Seat{}}
	for _, p := range placements {
		for range p.Count {
			i := len(plan.Seats)
			plan.Seats[o.members[i].UID] = objects.Seat{Node: p.Candidate, Slot: o.slots[i]}
		}
	}
	return plan
}

// record writes a plan on the order's first pod. The next pass pins the pods.
func (c *Controller) record(ctx context.Context, o *order, plan objects.Plan) {
	room := c.Mirror.RoomVersion()
	err := c.patch(ctx, o.members[0].Pod, newPatch(o.members[0].Pod).annotate(new(plan.Annotation())))
	c.mirrorMayLag = err != nil
	if apierrors.IsConflict(err) {
		return
	}
	if err != nil {
		c.failedOrders.Set(o.key(), room, retryAfter)
		c.fail(o.roster, "recording the plan of", err, podsOf(o.members)...)
		return
	}
	nodes := map[string]bool{}
	for _, seat := range plan.Seats {
		nodes[seat.Node] = true
	}
	c.placed.Add(1)
	c.Logger.Info("placed a group", "group", o.String(), "pods", len(plan.Seats), "nodes", len(nodes))
}
