package objects

import (
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TrimNode keeps what Berth reads of a node, so that heartbeats change nothing.
func TrimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{
		ObjectMeta: trimMeta(node.ObjectMeta),
		Spec:       corev1.NodeSpec{Unschedulable: node.Spec.Unschedulable, Taints: node.Spec.Taints},
		Status:     corev1.NodeStatus{Allocatable: node.Status.Allocatable},
	}
	if NotReady(node) {
		trimmed.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse}}
	}
	return trimmed
}

// TrimPod keeps what Berth reads of a pod. A gated pod keeps its whole spec.
// Any other keeps little more than its resources, so that a large cluster fits in memory.
func TrimPod(pod *corev1.Pod) *corev1.Pod {
	trimmed := &corev1.Pod{ObjectMeta: trimMeta(pod.ObjectMeta), Status: corev1.PodStatus{Phase: pod.Status.Phase, NominatedNodeName: pod.Status.NominatedNodeName}}
	if Gated(pod) {
		trimmed.Spec = pod.Spec
	}
	spec := &trimmed.Spec
	spec.NodeName, spec.SchedulerName = pod.Spec.NodeName, pod.Spec.SchedulerName
	if Ended(pod) {
		return trimmed
	}
	spec.Resources, spec.Overhead = pod.Spec.Resources, pod.Spec.Overhead
	spec.Priority, spec.ActiveDeadlineSeconds = pod.Spec.Priority, pod.Spec.ActiveDeadlineSeconds
	if !Gated(pod) && pod.Labels[GroupLabel] != "" && StaysOnLostNode(pod) {
		spec.Tolerations = pod.Spec.Tolerations
	}
	if terms := AntiAffinity(pod); len(terms) > 0 && spec.Affinity == nil {
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	}
	spec.InitContainers, spec.Containers = trimContainers(pod.Spec.InitContainers), trimContainers(pod.Spec.Containers)
	for i := 0; i < len(spec.Containers) && Gated(pod); i++ { // a ResourceQuota may count them
		spec.Containers[i].Resources.Limits = pod.Spec.Containers[i].Resources.Limits
	}
	status := &trimmed.Status
	status.InitContainerStatuses, status.ContainerStatuses = trimStatuses(pod.Status.InitContainerStatuses), trimStatuses(pod.Status.ContainerStatuses)
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodResizePending {
			status.Conditions = append(status.Conditions, condition)
		}
	}
	return trimmed
}

func trimMeta(meta metav1.ObjectMeta) metav1.ObjectMeta {
	trimmed := metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion, Labels: meta.Labels,
		CreationTimestamp: meta.CreationTimestamp, DeletionTimestamp: meta.DeletionTimestamp, OwnerReferences: meta.OwnerReferences,
	}
	for key, value := range meta.Annotations {
		if strings.HasPrefix(key, prefix) || key == batchv1.JobCompletionIndexAnnotation {
			metav1.SetMetaDataAnnotation(&trimmed, key, value)
		}
	}
	return trimmed
}

func trimContainers(containers []corev1.Container) []corev1.Container {
	trimmed := slices.Clone(containers)
	for i, c := range containers {
		trimmed[i] = corev1.Container{Name: c.Name, Resources: corev1.ResourceRequirements{Requests: c.Resources.Requests}, RestartPolicy: c.RestartPolicy}
		if slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 }) {
			trimmed[i].Ports = c.Ports
		}
	}
	return trimmed
}

func trimStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	trimmed := slices.Clone(statuses)
	for i, s := range statuses {
		trimmed[i] = corev1.ContainerStatus{Name: s.Name, AllocatedResources: s.AllocatedResources}
		if s.Resources != nil {
			trimmed[i].Resources = &corev1.ResourceRequirements{Requests: s.Resources.Requests}
		}
	}
	return trimmed
}
