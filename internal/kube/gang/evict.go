package gang

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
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
func overdue(r *roster, replacements []objects.Member, known map[stage]time.Time, now time.Time, timeout time.Duration) (starts map[stage]time.Time, late *corev1.Pod) {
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
	for _, m := range replacements {
		check(m.Pod, false)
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

// mayEvict is false for a while after an eviction has failed. The group is then placed as
// usual, because a disruption budget may allow the eviction only once the group is whole again.
func (c *Controller) mayEvict(late *corev1.Pod) bool {
	_, failed := c.failedEvictions.Get(late.UID)
	return !failed
}

// evict takes the unbound pods last. If it is cut short, they are still overdue and it is tried again.
func (c *Controller) evict(ctx context.Context, r *roster, late *corev1.Pod) {
	bound, unbound := victims(r)
	all := slices.Concat(unbound, bound)
	for _, pods := range [][]*corev1.Pod{bound, unbound} {
		var writes errgroup.Group
		writes.SetLimit(writesAtOnce)
		for _, pod := range pods {
			writes.Go(func() error { return c.evictPod(ctx, pod) })
		}
		if err := writes.Wait(); err != nil {
			c.mirrorMayLag = true
			c.failedEvictions.Set(late.UID, nil, retryAfter)
			c.fail(r, "evicting", err, all...)
			return
		}
	}
	why := fmt.Sprintf("the pod %s was not bound within %v", late.Name, c.BindTimeout)
	if r.Broken != nil {
		why += ": " + r.Broken.Error()
	}
	c.evicted.Add(1)
	c.Logger.Warn("evicted a group", "group", r.String(), "why", why)
	c.Events.Tell(events.GroupEvicted, fmt.Sprintf("the group %s is evicted, to be made anew: %s", r.Name, why), all...)
}

func (c *Controller) evictPod(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	// With retries, the client would wait whenever a disruption budget refuses, and all other groups would wait too.
	err := c.Client.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Timeout(writeTimeout).Body(eviction).Do(ctx).Error()
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	return poll(ctx, func() bool {
		seen := c.Mirror.Pod(pod.UID)
		return seen == nil || !objects.Live(seen)
	})
}
