package rules

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/network"
	"github.com/berth-scheduler/berth/sdk"
)

// Nodes says which nodes a pod may be pinned to, whatever else runs there.
type Nodes struct {
	Selector    map[string]string    `json:"selector,omitempty"`
	Affinity    *corev1.NodeSelector `json:"affinity,omitempty"`
	Tolerations []corev1.Toleration  `json:"tolerations,omitempty"`
	Volumes     []Volume             `json:"volumes,omitempty"`
	// Avoid has the nodes on which the pod's gang has failed to start.
	Avoid  []string `json:"avoid,omitempty"`
	Within Domain   `json:"within,omitzero"`
}

// A Domain is the nodes that have one of some paths. The zero value is every node.
type Domain struct {
	// Labels names the levels of a path, widest first.
	Labels []string `json:"labels"`
	// Paths has results of [network.Domain].
	Paths []string `json:"paths"`
}

// NodesFor returns what a pod's own spec says.
func NodesFor(pod *corev1.Pod) Nodes {
	return Nodes{Selector: pod.Spec.NodeSelector, Affinity: objects.RequiredNodes(pod), Tolerations: pod.Spec.Tolerations}
}

// AddTo puts the rules into a request's spec.
func (n Nodes) AddTo(spec map[string]json.RawMessage) { spec[nodesKey] = objects.MustJSON(n) }

var cordon = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

// Check returns a function that says why a node is ruled out, or "".
func (n Nodes) Check() func(*corev1.Node) string {
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: corev1.PodSpec{
		NodeSelector: n.Selector, Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: n.Affinity}},
	}})
	var volumes []func(*corev1.Node) bool
	for _, v := range n.Volumes {
		volumes = append(volumes, v.reachedFrom())
	}
	return func(node *corev1.Node) string {
		switch labels := n.Within.Labels; {
		case len(labels) > 0 && !slices.Contains(n.Within.Paths, network.Domain(node.Labels, labels)):
			return "outside the group's " + labels[len(labels)-1]
		case objects.NotReady(node):
			return "not ready"
		case node.Spec.Unschedulable && !objects.Tolerates(n.Tolerations, &cordon):
			return "cordoned"
		}
		if matches, _ := affinity.Match(node); !matches {
			return "outside the pod's node selector or affinity"
		}
		for _, taint := range node.Spec.Taints {
			if taint.Effect != corev1.TaintEffectPreferNoSchedule && !objects.Tolerates(n.Tolerations, &taint) {
				return "with the untolerated taint " + taint.Key
			}
		}
		if slices.ContainsFunc(volumes, func(reached func(*corev1.Node) bool) bool { return !reached(node) }) {
			return "out of reach of the pod's volumes"
		}
		if slices.Contains(n.Avoid, node.Name) {
			return "avoided for now, as the group failed to start there"
		}
		return ""
	}
}

// labelsRead returns the keys of the labels that [Nodes.Check] reads.
func (n Nodes) labelsRead() []string {
	keys, selectors := slices.AppendSeq(slices.Clone(n.Within.Labels), maps.Keys(n.Selector)), []*corev1.NodeSelector{n.Affinity}
	for _, v := range n.Volumes {
		selectors = append(selectors, v.Affinity)
		if len(v.Zones) > 0 {
			keys = append(keys, zoneLabels...)
		}
	}
	for _, selector := range selectors {
		if selector == nil {
			continue
		}
		for _, term := range selector.NodeSelectorTerms {
			for _, e := range term.MatchExpressions {
				keys = append(keys, e.Key)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(keys)))
}

const (
	taintsSet = "taints"
	// stateSet has the two words below, as far as they are true of a node.
	stateSet           = "kubernetes.state"
	cordoned, notReady = "cordoned", "not ready"
)

// Candidate describes a node for the filters. It is never cordoned, because a pod may tolerate the cordon.
func Candidate(node *corev1.Node) berth.Candidate {
	c, _ := objects.Candidate(node) // the mirror tells of faulty metrics
	var state []string
	if c.Cordoned {
		state = append(state, cordoned)
	}
	if objects.NotReady(node) {
		state = append(state, notReady)
	}
	c.Cordoned = false
	if state != nil {
		c.Sets = map[string][]string{taintsSet: c.Sets[taintsSet], stateSet: state}
	}
	return c
}

type nodeFilter struct{ spec sdk.Spec[Nodes] }

// Filter makes a node of each candidate again, so that Kubernetes' own helpers can judge it.
func (f *nodeFilter) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	rules, err := f.spec.Read(b, nodesKey)
	if rules == nil || err != nil {
		return err
	}
	whyRefused, keys := rules.Check(), rules.labelsRead()
	ids, taints, state, labels := b.IDs(), b.Set(taintsSet), b.Set(stateSet), make([]sdk.Labels, len(keys))
	for k, key := range keys {
		labels[k] = b.Label(key)
	}
	node := &corev1.Node{}
	node.Labels = map[string]string{}
	for i, id := range ids.Codes() {
		node.Name, node.Spec, node.Status.Conditions = ids.Text(id), corev1.NodeSpec{Taints: node.Spec.Taints[:0]}, nil
		clear(node.Labels)
		for k, key := range keys {
			if code := labels[k].Codes()[i]; code != sdk.Missing {
				node.Labels[key] = labels[k].Text(code)
			}
		}
		for _, code := range taints.Of(i) {
			pair, effect, _ := strings.Cut(taints.Text(code), ":")
			key, value, _ := strings.Cut(pair, "=")
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
		}
		for _, code := range state.Of(i) {
			if state.Text(code) == cordoned {
				node.Spec.Unschedulable = true
			} else {
				node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse}}
			}
		}
		if why := whyRefused(node); why != "" {
			v.Reject(i, why)
		}
	}
	return nil
}
