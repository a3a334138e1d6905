package objects

import (
	"cmp"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Owner is a pod's controller; the zero value if it has none.
func Owner(pod *corev1.Pod) metav1.OwnerReference {
	return *cmp.Or(metav1.GetControllerOfNoCopy(pod), new(metav1.OwnerReference))
}

// Index is a pod's place among those of its Job or StatefulSet, if it has one.
func Index(pod *corev1.Pod) (int, bool) {
	index, err := strconv.Atoi(cmp.Or(pod.Annotations[batchv1.JobCompletionIndexAnnotation], pod.Labels[batchv1.JobCompletionIndexAnnotation], pod.Labels[appsv1.PodIndexLabel]))
	return index, err == nil
}

// A Family is the pods that one piece of work has made. Only a pod of the same family can replace a gang's member.
// All pods without a controller are in the zero family.
type Family struct {
	// Key differs between two runs that have the same name.
	Key, Name string
}

// FamilyOf goes by a pod's controller. A JobSet, a Deployment and a replica of a LeaderWorkerSet have several controllers,
// and tell by labels what belongs together.
func FamilyOf(pod *corev1.Pod) Family {
	const jobSet, leaderWorkerSet = "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/"
	if name := pod.Labels[jobSet+"jobset-name"]; name != "" {
		return Family{cmp.Or(pod.Labels[jobSet+"jobset-uid"], name) + "/" + pod.Labels[jobSet+"restart-attempt"], name}
	}
	if set, replica := pod.Labels[leaderWorkerSet+"name"], pod.Labels[leaderWorkerSet+"group-index"]; set != "" && replica != "" {
		return Family{set + "/" + replica, set + "-" + replica}
	}
	owner := Owner(pod)
	if deployment, found := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); found && owner.Kind == "ReplicaSet" {
		return Family{"deployment/" + deployment, deployment}
	}
	return Family{string(owner.UID), owner.Name}
}

// IsService reports whether a pod's controller keeps it running for good. Any other pod is expected to end.
func IsService(pod *corev1.Pod) bool {
	switch Owner(pod).Kind {
	case "DaemonSet", "ReplicaSet", "ReplicationController", "StatefulSet", "Node":
		return true
	}
	return false
}
