package objects

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/berth-scheduler/berth"
)

// Demand is a pod's effective request.
//
// A container that is being resized has three requests: what its spec asks for, what the kubelet has
// allocated, and what it runs with. It counts with the largest, as in kube-scheduler 1.34. Later
// versions count the same or less, so Berth never sees room that the cluster's scheduler doesn't.
func Demand(pod *corev1.Pod) berth.Resources {
	infeasible := resourcehelper.IsPodResizeInfeasible(pod)
	statuses := slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses)
	if len(statuses) == 0 {
		return total(pod)
	}
	return total(withRequests(pod, func(c *corev1.Container) corev1.ResourceList {
		s := statusOf(c, statuses)
		if s == nil || s.Resources == nil && s.AllocatedResources == nil {
			return c.Resources.Requests
		}
		largest := corev1.ResourceList{}
		raise(largest, s.AllocatedResources)
		if s.Resources != nil {
			raise(largest, s.Resources.Requests)
		}
		if !infeasible { // the kubelet will never grant an infeasible one
			raise(largest, c.Resources.Requests)
		}
		return largest
	}))
}

func raise(list, least corev1.ResourceList) {
	for name, quantity := range least {
		if quantity.Cmp(list[name]) > 0 {
			list[name] = quantity
		}
	}
}

// Ignore removes some resources from all that a pod requests. It changes the pod.
func Ignore(pod *corev1.Pod, names []string) {
	for _, text := range names {
		name := corev1.ResourceName(text)
		for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
			delete(c.Resources.Requests, name)
		}
		for _, s := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
			delete(s.AllocatedResources, name)
			if s.Resources != nil {
				delete(s.Resources.Requests, name)
			}
		}
		delete(pod.Spec.Overhead, name)
	}
}

// total adds up a pod's spec: containers, sidecars, init containers, pod-level requests and overhead.
func total(pod *corev1.Pod) berth.Resources {
	return resources(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
}

func statusOf(c *corev1.Container, statuses []corev1.ContainerStatus) *corev1.ContainerStatus {
	for i := range statuses {
		if statuses[i].Name == c.Name {
			return &statuses[i]
		}
	}
	return nil
}

// withRequests returns a copy of a pod whose containers have other requests.
func withRequests(pod *corev1.Pod, requests func(*corev1.Container) corev1.ResourceList) *corev1.Pod {
	replace := func(containers []corev1.Container) []corev1.Container {
		containers = slices.Clone(containers)
		for i := range containers {
			containers[i].Resources.Requests = requests(&containers[i])
		}
		return containers
	}
	changed := *pod
	changed.Spec.Containers, changed.Spec.InitContainers = replace(pod.Spec.Containers), replace(pod.Spec.InitContainers)
	return &changed
}
