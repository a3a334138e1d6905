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
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// retryAfter is for what changes without a sign, such as a plugin that failed.
const retryAfter = 15 * time.Second

// placeAll goes by priority and then age. An order that doesn't fit doesn't hold up those behind it.
func (c *Controller) placeAll(ctx context.Context, queue []*order) error {
	slices.SortFunc(queue, func(a, b *order) int {
		return cmp.Or(
			cmp.Compare(schedulinghelper.PodPriority(b.members[0].Pod), schedulinghelper.PodPriority(a.members[0].Pod)),
			a.born().Compare(b.born()), cmp.Compare(a.String(), b.String()), cmp.Compare(a.slots[0], b.slots[0]))
	})
	var passedOver []*order
	for _, o := range queue {
		if err := c.catchUp(ctx); err != nil {
			return err
		}
		plan, fits := c.plan(ctx, o)
		if !fits {
			passedOver = append(passedOver, o)
			continue
		}
		// The room may have appeared just now, after those ahead were tried.
		for _, ahead := range passedOver {
			if plan, fits := c.plan(ctx, ahead); fits {
				return c.record(ctx, ahead, plan)
			}
		}
		if err := c.record(ctx, o, plan); err != nil {
			return err
		}
	}
	waiting := map[types.NamespacedName]bool{}
	for _, o := range passedOver {
		waiting[o.NamespacedName] = true
	}
	c.waiting.Store(int64(len(waiting)))
	return nil
}

func (r *roster) born() (oldest time.Time) {
	for _, p := range r.Pods {
		if objects.Live(p.Pod) && (oldest.IsZero() || p.CreationTimestamp.Time.Before(oldest)) {
			oldest = p.CreationTimestamp.Time
		}
	}
	return oldest
}

// key changes with any of the order's pods.
func (o *order) key() string {
	var key strings.Builder
	for _, m := range o.members {
		key.WriteString(string(m.UID) + m.ResourceVersion)
	}
	return key.String()
}

// plan seats an order's members, unless they didn't fit before and no room has appeared since.
func (c *Controller) plan(ctx context.Context, o *order) (_ objects.Plan, fits bool) {
	room := c.Mirror.Room()
	if tried, _ := c.tried.Get(o.key()); tried == room {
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
		c.refuse(o.roster, fmt.Errorf("no plugin of the profile %s reads its topology; choose one with the topology picker", o.request.Profile), o.members...)
	default:
		return o.seat(d.Placements), true
	}
	c.tried.Set(o.key(), room, retryAfter)
	return objects.Plan{}, false
}

func (c *Controller) decide(ctx context.Context, o *order) (d berth.Decision, err error) {
	nodes, r := c.Mirror.Nodes(), o.request
	for _, within := range o.domains {
		var ruledOut string
		r.Only, ruledOut = eligible(nodes, o.members[0].Pod, within)
		if d, err = c.Mirror.Place(ctx, r, o.NamespacedName, c.BindTimeout); d.Status != berth.StatusUnschedulable {
			break
		}
		if ruledOut != "" {
			d.Reason = strings.Replace(d.Reason, "not listed in only", "ruled out", 1) + " (nodes ruled out: " + ruledOut + ")"
		}
	}
	return d, err
}

// seat follows the picker's order, in which slices are unbroken.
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
func (c *Controller) record(ctx context.Context, o *order, plan objects.Plan) error {
	room := c.Mirror.Room()
	err := c.patch(ctx, o.members[0].Pod, newPatch(o.members[0].Pod).annotate(new(plan.Annotation())))
	if c.behind = err != nil; apierrors.IsConflict(err) {
		return nil
	}
	if err != nil {
		c.tried.Set(o.key(), room, retryAfter)
		c.fail(o.roster, "recording the plan of", err, podsOf(o.members)...)
		return nil
	}
	nodes := map[string]bool{}
	for _, seat := range plan.Seats {
		nodes[seat.Node] = true
	}
	c.placed.Add(1)
	c.Logger.Info("placed a group", "group", o.String(), "pods", len(plan.Seats), "nodes", len(nodes))
	return nil
}
