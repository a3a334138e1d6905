package gang

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"

	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// writeTimeout keeps a webhook that hangs from holding up all groups for long.
const writeTimeout = 15 * time.Second

// A podPatch is a JSON merge patch. It names the version that it was made for, so a
// leader that has been replaced cannot write over its successor.
type podPatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec *specPatch `json:"spec,omitempty"`
}

type specPatch struct {
	Affinity corev1.Affinity            `json:"affinity"`
	Gates    []corev1.PodSchedulingGate `json:"schedulingGates"`
}

func newPatch(pod *corev1.Pod) (p podPatch) {
	p.Metadata.ResourceVersion = pod.ResourceVersion
	return p
}

// annotate sets the pod's plan, or removes it for nil.
func (p podPatch) annotate(plan *string) podPatch {
	p.Metadata.Annotations = map[string]*string{objects.PlanAnnotation: plan}
	return p
}

// release pins a pod and lifts its gate. A node need match only one term of an affinity, so every term gets the pin.
func (p podPatch) release(pod *corev1.Pod, node string) podPatch {
	terms := slices.Clone(requiredTerms(pod))
	if len(terms) == 0 {
		terms = make([]corev1.NodeSelectorTerm, 1)
	}
	for i := range terms {
		pin := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
		terms[i].MatchFields = append(slices.Clip(terms[i].MatchFields), pin)
	}
	p.Spec = &specPatch{
		Affinity: corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms}}},
		Gates:    slices.DeleteFunc(slices.Clone(pod.Spec.SchedulingGates), func(g corev1.PodSchedulingGate) bool { return g.Name == objects.Gate }),
	}
	return p
}

// patch returns once the mirror shows the change. A pod that is gone gives a conflict.
func (c *Controller) patch(ctx context.Context, pod *corev1.Pod, change podPatch) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	written, err := c.Client.Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, objects.MustJSON(change), metav1.PatchOptions{FieldManager: "berth"})
	if apierrors.IsNotFound(err) {
		return apierrors.NewConflict(corev1.Resource("pods"), pod.Name, err)
	}
	if err != nil {
		return err
	}
	return poll(ctx, func() bool { return c.Mirror.Pod(pod.UID) == nil || c.mirrorShows(written) })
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
// It returns at once unless mirrorMayLag is set.
func (c *Controller) catchUp(ctx context.Context) error {
	if !c.mirrorMayLag {
		return nil
	}
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return c.Client.Pods(metav1.NamespaceAll).List(ctx, o)
	})
	err := pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: objects.GroupLabel}, func(item runtime.Object) error {
		pod, _ := item.(*corev1.Pod)
		if c.mirrorShows(pod) {
			return nil
		}
		// The pod may have been deleted since it was listed. The mirror would then never show it.
		current, err := c.Client.Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && current.UID != pod.UID {
			return nil
		}
		return poll(ctx, func() bool { return c.mirrorShows(pod) })
	})
	c.mirrorMayLag = err != nil
	if err != nil {
		return fmt.Errorf("catching up with the groups' pods: %w", err)
	}
	return nil
}

func (c *Controller) fail(r *roster, doing string, err error, pods ...*corev1.Pod) {
	c.Logger.Error(doing+" a group failed; it will be tried again", "group", r.String(), "error", err)
	c.Events.Tell(events.GroupFailed, fmt.Sprintf("%s the group %s failed, and will be tried again: %v", doing, r.Name, err), pods...)
}
