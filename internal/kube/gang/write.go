package gang

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/pager"

	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// writeTimeout keeps a webhook that hangs from holding up all groups for long.
const writeTimeout = 15 * time.Second

// A podPatch is a JSON merge patch. It names the version that it was made for, so a
// leader that has been replaced cannot write over its successor.
type podPatch struct {
	pod      *corev1.Pod
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		UID             types.UID          `json:"uid,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec *specPatch `json:"spec,omitempty"`
}

type specPatch struct {
	Affinity corev1.Affinity            `json:"affinity"`
	Gates    []corev1.PodSchedulingGate `json:"schedulingGates"`
}

func newPatch(pod *corev1.Pod) (p podPatch) {
	p.pod, p.Metadata.ResourceVersion = pod, pod.ResourceVersion
	return p
}

// forAnyVersion is for a running pod, whose status may change at any moment. The patch still fails for a new pod of the same name.
func (p podPatch) forAnyVersion() podPatch {
	p.Metadata.ResourceVersion, p.Metadata.UID = "", p.pod.UID
	return p
}

// annotate sets an annotation. An empty value removes it, if the pod has it.
func (p podPatch) annotate(key, value string) podPatch {
	if _, has := p.pod.Annotations[key]; !has && value == "" {
		return p
	}
	if p.Metadata.Annotations == nil {
		p.Metadata.Annotations = map[string]*string{}
	}
	p.Metadata.Annotations[key] = nil
	if value != "" {
		p.Metadata.Annotations[key] = &value
	}
	return p
}

// release pins the pod and lifts its gate. A node need match only one term of an affinity, so every term gets the pin.
// An empty term matches no node, and the API server lets nothing be added to it.
func (p podPatch) release(node string) podPatch {
	pin := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
	terms := []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{pin}}}
	if required := objects.RequiredNodes(p.pod); required != nil {
		terms = slices.Clone(required.NodeSelectorTerms)
		for i, term := range terms {
			if len(term.MatchExpressions)+len(term.MatchFields) > 0 {
				terms[i].MatchFields = append(slices.Clip(term.MatchFields), pin)
			}
		}
	}
	p.Spec = &specPatch{
		Affinity: corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms}}},
		Gates:    slices.DeleteFunc(slices.Clone(p.pod.Spec.SchedulingGates), func(g corev1.PodSchedulingGate) bool { return g.Name == objects.Gate }),
	}
	return p
}

// patch returns once the mirror shows the changes. A pod that is gone gives a conflict.
func (c *Controller) patch(ctx context.Context, changes ...podPatch) error {
	return inParallel(changes, func(change podPatch) error {
		ctx, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		pod := change.pod
		written, err := c.Client.Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, objects.MustJSON(change), metav1.PatchOptions{FieldManager: "berth"})
		if apierrors.IsNotFound(err) {
			return apierrors.NewConflict(corev1.Resource("pods"), pod.Name, err)
		}
		if err != nil {
			return err
		}
		return poll(ctx, func() bool { return c.Mirror.Pod(pod.UID) == nil || c.mirrorShows(written) })
	})
}

// inParallel makes all of some writes, and returns the first error. The client's rate limit still applies.
func inParallel[T any](items []T, write func(T) error) error {
	const writesAtOnce = 8
	var writes errgroup.Group
	writes.SetLimit(writesAtOnce)
	for _, item := range items {
		writes.Go(func() error { return write(item) })
	}
	return writes.Wait()
}

func poll(ctx context.Context, done func() bool) error {
	const every, timeout = 5 * time.Millisecond, 10 * time.Second
	return wait.PollUntilContextTimeout(ctx, every, timeout, true, func(context.Context) (bool, error) { return done(), nil })
}

// mirrorShows reports whether the mirror has this version of a pod, or a later one.
func (c *Controller) mirrorShows(pod *corev1.Pod) bool {
	seen := c.Mirror.Pod(pod.UID)
	return seen != nil && versionAtLeast(seen.ResourceVersion, pod.ResourceVersion)
}

// versionAtLeast compares resource versions, which are positive integers of any length.
// It returns false if either is anything else.
func versionAtLeast(version, least string) bool {
	wellFormed := func(v string) bool { return v != "" && v[0] != '0' && strings.Trim(v, "0123456789") == "" }
	return wellFormed(version) && wellFormed(least) && cmp.Or(cmp.Compare(len(version), len(least)), cmp.Compare(version, least)) >= 0
}

// catchUp waits until the mirror shows each group's pods as the API server has them now.
// A new leader would otherwise not know of the last one's latest plans.
func (c *Controller) catchUp(ctx context.Context) error {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return c.Client.Pods(metav1.NamespaceAll).List(ctx, o)
	})
	await := func(item runtime.Object) error {
		pod, _ := item.(*corev1.Pod)
		if c.mirrorShows(pod) || isAlone(pod) && pod.Annotations[objects.PlanAnnotation] == "" {
			return nil
		}
		// The pod may have been deleted since it was listed. The mirror would then never show it.
		current, err := c.Client.Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && current.UID != pod.UID {
			return nil
		}
		return poll(ctx, func() bool { return c.mirrorShows(pod) })
	}
	err := pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: objects.GroupLabel}, await)
	if err == nil { // a gang of one needs no label
		err = pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: "!" + objects.GroupLabel, FieldSelector: "status.phase=Pending"}, await)
	}
	if err != nil {
		return fmt.Errorf("catching up with the groups' pods: %w", err)
	}
	return nil
}

// fail is silent if the term has ended, because the next leader goes on.
func (c *Controller) fail(ctx context.Context, r *roster, doing string, err error, pods ...*corev1.Pod) {
	if ctx.Err() != nil {
		return
	}
	c.Logger.Error(doing+" a group failed; it will be tried again", "group", r.id, "error", err)
	c.Events.Tell(events.GroupFailed, fmt.Sprintf("%s the group %s failed, and will be tried again: %v", doing, r.Name, err), pods...)
}
