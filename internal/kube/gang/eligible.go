package gang

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// nodeCheck returns a function that says why kube-scheduler would refuse a node for the pod, or "".
// A pin can't be undone, so these checks apply whatever the profile says.
func nodeCheck(pod *corev1.Pod) func(*corev1.Node) string {
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	return func(node *corev1.Node) string {
		if objects.NotReady(node) {
			return "not ready"
		}
		if node.Spec.Unschedulable {
			return "cordoned"
		}
		if matches, _ := affinity.Match(node); !matches {
			return "outside the pod's node selector or affinity"
		}
		for _, taint := range node.Spec.Taints {
			if taint.Effect != corev1.TaintEffectPreferNoSchedule && !objects.Tolerates(pod.Spec.Tolerations, &taint) {
				return "with the untolerated taint " + taint.Key
			}
		}
		return ""
	}
}

// eligible lists the nodes that a pod may be pinned to, and says why the others are ruled out.
func eligible(nodes map[string]*corev1.Node, pod *corev1.Pod, within domain) (names []string, ruledOut string) {
	whyRefused, inDomain, counts := nodeCheck(pod), within.matcher(nodes), map[string]int{}
	names = make([]string, 0, len(nodes))
	for name, node := range nodes {
		if !inDomain(node) {
			counts["outside the group's "+within.labels[len(within.labels)-1]]++
		} else if why := whyRefused(node); why != "" {
			counts[why]++
		} else {
			names = append(names, name)
		}
	}
	var texts []string
	for _, why := range slices.Sorted(maps.Keys(counts)) {
		texts = append(texts, fmt.Sprint(counts[why], " ", why))
	}
	return names, strings.Join(texts, ", ")
}
