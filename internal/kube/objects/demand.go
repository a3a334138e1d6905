package objects

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/berth-scheduler/berth"
)

// Demand is a pod's effective request.
//
// A pod that is being resized has three totals: what its spec asks for, what the kubelet has
// allocated, and what its containers run with. It takes the largest, as in Kubernetes 1.37.
// The library's UseStatusResources would give 1.33's answer, the sum of each container's largest.
func Demand(pod *corev1.Pod) berth.Resources {
	infeasible := resourcehelper.IsPodResizeInfeasible(pod)
	statuses := slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses)
	if len(statuses) == 0 && !infeasible {
		return total(pod)
	}
	asked := func(c *corev1.Container) corev1.ResourceList {
		if infeasible { // the kubelet will never grant it
			return nil
		}
		return c.Resources.Requests
	}
	allocated := func(c *corev1.Container) corev1.ResourceList {
		if s := statusOf(c, statuses); s != nil && s.AllocatedResources != nil {
			return s.AllocatedResources
		}
		return asked(c)
	}
	running := func(c *corev1.Container) corev1.ResourceList {
		if s := statusOf(c, statuses); s != nil && s.Resources != nil && s.Resources.Requests != nil {
			return s.Resources.Requests
		}
		return allocated(c)
	}
	demand := berth.Resources{}
	for _, requests := range []func(*corev1.Container) corev1.ResourceList{asked, allocated, running} {
		for name, amount := range total(withRequests(pod, requests)) {
			demand[name] = berth.Milli(max(demand[name].Milli(), amount.Milli()))
		}
	}
	return demand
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
