package gang

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// A stage is how far an unbound pod has got: without a seat, seated and gated, or pinned.
// Each stage has the whole bind timeout. It is timed on this leader's own clock, so that
// neither a restart nor another machine's clock evicts a group.
type stage struct {
	pod           types.UID
	seated, gated bool
}

// overdue returns when each unbound pod of a group reached its stage, and the first pod that has been
// there for longer than the timeout. A stage that the last pass didn't know starts now.
func overdue(r *roster, replacements map[int]objects.Member, known map[stage]time.Time, now time.Time, timeout time.Duration) (starts map[stage]time.Time, late *corev1.Pod) {
	starts = map[stage]time.Time{}
	check := func(pod *corev1.Pod, seated bool) {
		s := stage{pod.UID, seated, objects.Gated(pod)}
		starts[s] = cmp.Or(known[s], now)
		if late == nil && now.Sub(starts[s]) > timeout {
			late = pod
		}
	}
	for _, p := range r.seated {
		if p.Spec.NodeName == "" {
			check(p.Pod, true)
		}
	}
	for _, slot := range slices.Sorted(maps.Keys(replacements)) {
		check(replacements[slot].Pod, false)
	}
	return starts, late
}

// victims returns the pods that an eviction of the group takes.
func victims(r *roster) (bound, unbound []*corev1.Pod) {
	for _, p := range r.seated {
		if p.Spec.NodeName != "" {
			bound = append(bound, p.Pod)
		} else {
			unbound = append(unbound, p.Pod)
		}
	}
	return bound, unbound
}

// evictionStep evicts a gang that has an overdue pod. For a while after that has failed, the gang is
// placed as usual, because a disruption budget may allow the eviction only once the gang is whole again.
func (c *Controller) evictionStep(g *gang, now time.Time) step {
	if g.late == nil || now.Before(g.noEvictionUntil) {
		return nil
	}
	why := fmt.Sprintf("the pod %s was not bound within %v by the scheduler %q", g.late.Name, c.BindTimeout, g.late.Spec.SchedulerName)
	if slices.ContainsFunc(g.waiting, func(m objects.Member) bool { return m.Pod == g.late }) {
		why = fmt.Sprintf("the replacement %s was not bound within %v, as it found no room", g.late.Name, c.BindTimeout)
	}
	if g.Broken != nil {
		why += ": " + g.Broken.Error()
	}
	return c.evictGang(g, why)
}

// evictGang takes the unbound pods last. If it is cut short, they are still overdue and it is tried again.
func (c *Controller) evictGang(g *gang, why string) step {
	r, number := g.roster, g.history.attempts
	return func(ctx context.Context) func() {
		bound, unbound := victims(r)
		if !c.evictInTurn(ctx, r, bound, unbound) {
			return func() { g.noEvictionUntil = time.Now().Add(retryAfter) }
		}
		c.outcomes.evicted.Add(1)
		c.Logger.Warn("evicted a group", "group", r.id, "why", why)
		c.Events.Tell(events.GroupEvicted, fmt.Sprintf("the group %s%s is evicted, to be made anew: %s", r.Name, attempt(number), why), slices.Concat(unbound, bound)...)
		var failedOn []string
		for _, p := range r.seated {
			if isUnbound(p) {
				failedOn = append(failedOn, nodeOf(p))
			}
		}
		return func() { c.noteEviction(g, failedOn) }
	}
}

// evictInTurn evicts one list of pods after the other. If it fails, it tells the gang how much of it is left.
func (c *Controller) evictInTurn(ctx context.Context, r *roster, lists ...[]*corev1.Pod) (done bool) {
	for _, pods := range lists {
		if err := c.evictAll(ctx, pods); err != nil {
			left := slices.DeleteFunc(podsIn(r.seated), c.isLeaving)
			c.fail(ctx, r, "evicting", fmt.Errorf("%d of its %d pods are left: %w", len(left), r.seated[0].Plan.Size, err), left...)
			return false
		}
	}
	return true
}

// evictAll returns once the mirror shows the evictions.
func (c *Controller) evictAll(ctx context.Context, pods []*corev1.Pod) error {
	return inParallel(pods, func(pod *corev1.Pod) error {
		if err := c.evictPod(ctx, pod); err != nil {
			return err
		}
		return poll(ctx, func() bool { return c.isLeaving(pod) })
	})
}

func (c *Controller) isLeaving(pod *corev1.Pod) bool {
	seen := c.Mirror.Pod(pod.UID)
	return seen == nil || !objects.Live(seen)
}

func (c *Controller) evictPod(ctx context.Context, pod *corev1.Pod, dryRun ...string) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	eviction.DeleteOptions.DryRun = dryRun
	// With retries, the client would wait whenever a disruption budget refuses.
	err := c.Client.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Timeout(writeTimeout).Body(eviction).Do(ctx).Error()
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) && c.isLeaving(pod) {
		return nil
	}
	return err
}
