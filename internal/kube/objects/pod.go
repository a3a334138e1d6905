package objects

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input"
)

// Footprint is all that a pod takes of a node: its demand, and one of the pods that the node allows.
func Footprint(pod *corev1.Pod) berth.Resources {
	demand := Demand(pod)
	demand[string(corev1.ResourcePods)] = berth.Units(1)
	return demand
}

// Identity is the part of a pod's request that plugins count members by.
func Identity(pod *corev1.Pod, defaultProfile string) berth.Request {
	labels := make(map[string]string, len(pod.Labels)+1)
	maps.Copy(labels, pod.Labels)
	labels[namespaceLabel] = pod.Namespace
	return berth.Request{ID: pod.Namespace + "/" + pod.Name, Profile: ProfileOf(pod, defaultProfile), Labels: labels}
}

// ProfileOf returns the profile that a pod names, or else the default.
func ProfileOf(pod *corev1.Pod, defaultProfile string) string {
	return cmp.Or(strings.TrimSpace(pod.Annotations[ProfileAnnotation]), defaultProfile)
}

// Request is what a pod asks for. An error is the fault of the pod's annotations.
func Request(pod *corev1.Pod, defaultProfile string) (berth.Request, error) {
	r := Identity(pod, defaultProfile)
	r.Demand, r.Spec = Demand(pod), constraints(&pod.Spec)
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		if key == GroupLabel || key == QueueLabel || key == RoleLabel {
			return r, fmt.Errorf("%s is among the annotations; want it as a label", key)
		}
		if strings.HasPrefix(key, prefix) && !slices.Contains(usersAnnotations, key) && !slices.Contains(berthsAnnotations, key) {
			return r, fmt.Errorf("the annotation %s is unknown; want one of %s", key, strings.Join(usersAnnotations, ", "))
		}
	}
	if pod.Annotations[SizeAnnotation] != "" && pod.Annotations[PlanAnnotation] == "" && !Gated(pod) {
		return r, fmt.Errorf("the pod has the annotation %s and not the scheduling gate %s, so it would start without its group; add the gate", SizeAnnotation, Gate)
	}
	if text, given := pod.Annotations[TopologyAnnotation]; given {
		if _, err := input.Decode[Topology]([]byte(text)); err != nil {
			return r, fmt.Errorf("the annotation %s: %w", TopologyAnnotation, err)
		}
		r.Spec[TopologyKey] = json.RawMessage(text)
	}
	if text, given := pod.Annotations[SpecAnnotation]; given {
		extra, err := input.Decode[map[string]json.RawMessage]([]byte(text))
		if err != nil {
			return r, fmt.Errorf("the annotation %s: %w", SpecAnnotation, err)
		}
		for _, key := range slices.Sorted(maps.Keys(extra)) {
			if r.Spec[key] != nil {
				return r, fmt.Errorf("the annotation %s has the key %s, which the pod already gives; keep one", SpecAnnotation, key)
			}
			r.Spec[key] = extra[key]
		}
	}
	return r, r.Validate()
}

// HasPreferences reports whether a pod asks to be near other pods or away from them, if that is possible.
// Only kube-scheduler's scorers know those wishes. A pod that names a profile has chosen Berth's scorers instead.
func HasPreferences(pod *corev1.Pod) bool {
	a := cmp.Or(pod.Spec.Affinity, new(corev1.Affinity))
	isSoft := func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.ScheduleAnyway }
	return pod.Annotations[ProfileAnnotation] == "" && (slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, isSoft) ||
		a.PodAffinity != nil && len(a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAntiAffinity != nil && len(a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0)
}

// Ended reports whether a pod has run its course, and takes no room.
func Ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Live reports whether a pod runs or still may.
func Live(pod *corev1.Pod) bool { return !Ended(pod) && pod.DeletionTimestamp == nil }

// Gated reports whether a pod waits at Berth's gate.
func Gated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: Gate})
}
