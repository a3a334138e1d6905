package gang

import (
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

// A stage is how far an unbound pod has got. Each stage has the whole timeout, on
// this leader's own clock, so that neither a restart nor another's clock evicts a group.
type stage struct {
	pod           types.UID
	seated, gated bool
}

// overdue notes in since how long a group's pods have been waiting, and returns one that has waited too long.
func (c *Controller) overdue(r *roster, since map[stage]time.Time) (late *corev1.Pod) {
	note := func(pod *corev1.Pod, seated bool) {
		s := stage{pod.UID, seated, objects.Gated(pod)}
		if since[s] = c.since[s]; since[s].IsZero() {
			since[s] = time.Now()
		} else if late == nil && time.Since(since[s]) > c.BindTimeout {
			late = pod
		}
	}
	for _, p := range r.seated {
		if p.Spec.NodeName == "" {
			note(p.Pod, true)
		}
	}
	for _, m := range r.replacing {
		if len(r.seated) > 0 {
			note(m.Pod, false)
		}
	}
	return late
}

// evict takes the unbound pods last: if it is cut short, they are still overdue. Between
// tries it returns false, as a disruption budget may yield only once the group is whole again.
func (c *Controller) evict(ctx context.Context, r *roster, late *corev1.Pod) (tried bool) {
	if _, blocked := c.tried.Get(late.UID); blocked {
		return false
	}
	var bound, unbound []*corev1.Pod
	for _, p := range r.seated {
		if p.Spec.NodeName != "" {
			bound = append(bound, p.Pod)
		} else {
			unbound = append(unbound, p.Pod)
		}
	}
	all := slices.Concat(unbound, bound)
	for _, pods := range [][]*corev1.Pod{bound, unbound} {
		var writes errgroup.Group
		writes.SetLimit(writesAtOnce)
		for _, pod := range pods {
			writes.Go(func() error { return c.evictPod(ctx, pod) })
		}
		if err := writes.Wait(); err != nil {
			c.behind = true
			c.tried.Set(late.UID, nil, retryAfter)
			c.fail(r, "evicting", err, all...)
			return true
		}
	}
	why := fmt.Sprintf("the pod %s was not bound within %v", late.Name, c.BindTimeout)
	if r.Broken != nil {
		why += ": " + r.Broken.Error()
	}
	c.evicted.Add(1)
	c.Logger.Warn("evicted a group", "group", r.String(), "why", why)
	c.Events.Tell(events.GroupEvicted, fmt.Sprintf("the group %s is evicted, to be made anew: %s", r.Name, why), all...)
	return true
}

func (c *Controller) evictPod(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	// The client would otherwise wait out each refusal by a disruption budget, with all other groups behind it.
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
