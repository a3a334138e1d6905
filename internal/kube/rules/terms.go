package rules

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// A term selects pods, and names the node label whose domains they are counted in.
type term struct {
	namespaces []string // nil for all
	selector   labels.Selector
	over       string

	// These are for a spread constraint.
	maxSkew, minDomains int
}

func (t term) selects(pod *corev1.Pod) bool {
	return (t.namespaces == nil || slices.Contains(t.namespaces, pod.Namespace)) && t.selector.Matches(labels.Set(pod.Labels))
}

// reachesOutOf returns a namespace if the term selects pods outside it, or else "".
func (t term) reachesOutOf(namespace string) string {
	if slices.Equal(t.namespaces, []string{namespace}) {
		return ""
	}
	return namespace
}

// selectedMark is on the pods that the term selects, and repelsMark on those that have the term.
func (t term) selectedMark() string { return "selected by " + t.digest("") }
func (t term) repelsMark() string   { return "repels " + t.digest(t.over) }

func (t term) digest(over string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", t.namespaces, t.selector, over))
	return fmt.Sprintf("%x", sum[:12])
}

// antiAffinityOf takes a namespace selector to select all namespaces. That may rule out too many nodes, but never too few.
func antiAffinityOf(pod *corev1.Pod) (terms []term) {
	for _, given := range objects.AntiAffinity(pod) {
		selector, err := metav1.LabelSelectorAsSelector(given.LabelSelector)
		if err != nil || given.LabelSelector == nil { // it selects nothing
			continue
		}
		t := term{namespaces: given.Namespaces, selector: selector, over: given.TopologyKey}
		if given.NamespaceSelector != nil {
			t.namespaces = nil
		} else if len(t.namespaces) == 0 {
			t.namespaces = []string{pod.Namespace}
		}
		terms = append(terms, t)
	}
	return terms
}

// spreadsOf returns the hard constraints.
func spreadsOf(pod *corev1.Pod) (terms []term) {
	for _, c := range pod.Spec.TopologySpreadConstraints {
		selector, err := metav1.LabelSelectorAsSelector(c.LabelSelector)
		if c.WhenUnsatisfiable != corev1.DoNotSchedule || err != nil {
			continue
		}
		for _, key := range c.MatchLabelKeys {
			if value, has := pod.Labels[key]; has {
				same, _ := labels.SelectorFromSet(labels.Set{key: value}).Requirements()
				selector = selector.Add(same...)
			}
		}
		if selector.String() == "" { // kube-scheduler counts no pod for an empty selector
			selector = labels.SelectorFromValidatedSet(labels.Set{"no pod": "has this"})
		}
		terms = append(terms, term{[]string{pod.Namespace}, selector, c.TopologyKey, int(c.MaxSkew), int(*cmp.Or(c.MinDomains, new(int32)))})
	}
	return terms
}

// hostPortsOf returns texts such as "TCP/8080". Two ports that differ only in their host address count as one.
// A pod on the host's network has a host port for each port of its containers, because the API server fills those in.
func hostPortsOf(pod *corev1.Pod) (ports []string) {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			for _, p := range containers[i].Ports {
				if p.HostPort != 0 {
					ports = append(ports, fmt.Sprint(cmp.Or(p.Protocol, corev1.ProtocolTCP), "/", p.HostPort))
				}
			}
		}
	}
	return ports
}
