package objects

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

type affinity struct {
	Required  [][]corev1.NodeSelectorRequirement `json:"required,omitempty"`
	Preferred []preference                       `json:"preferred,omitempty"`
}

type preference struct {
	Weight int32                            `json:"weight"`
	Term   []corev1.NodeSelectorRequirement `json:"term"`
}

// constraints converts a pod's selector, affinity and tolerations to the keys of spec that the stock plugins read.
// A rule that those cannot express is loosened, and never tightened, because Kubernetes' own checks still apply.
func constraints(pod *corev1.PodSpec) map[string]json.RawMessage {
	spec := map[string]json.RawMessage{}
	if len(pod.NodeSelector) > 0 {
		spec["selector"] = MustJSON(pod.NodeSelector)
	}
	if pod.Affinity != nil && pod.Affinity.NodeAffinity != nil {
		if a := affinityOf(pod.Affinity.NodeAffinity); a.Required != nil || a.Preferred != nil {
			spec["affinity"] = MustJSON(a)
		}
	}
	if tolerations := slices.Clone(pod.Tolerations); len(tolerations) > 0 {
		for i, t := range tolerations {
			if t.Operator == tolerationOpLt || t.Operator == tolerationOpGt {
				tolerations[i].Operator, tolerations[i].Value = corev1.TolerationOpExists, ""
			}
		}
		spec["tolerations"] = MustJSON(tolerations)
	}
	return spec
}

func affinityOf(given *corev1.NodeAffinity) (a affinity) {
	for _, p := range given.PreferredDuringSchedulingIgnoredDuringExecution {
		if len(p.Preference.MatchFields) == 0 && len(p.Preference.MatchExpressions) > 0 {
			a.Preferred = append(a.Preferred, preference{p.Weight, p.Preference.MatchExpressions})
		}
	}
	if required := given.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		for _, term := range required.NodeSelectorTerms {
			if len(term.MatchExpressions) > 0 {
				a.Required = append(a.Required, term.MatchExpressions)
			} else if len(term.MatchFields) > 0 { // it may match a node with any labels
				return affinity{Preferred: a.Preferred}
			}
		}
	}
	return a
}

// RequiredNodes returns a pod's required node affinity, or nil.
func RequiredNodes(pod *corev1.Pod) *corev1.NodeSelector {
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// AntiAffinity returns the required terms of a pod's anti-affinity.
func AntiAffinity(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		return a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// MustJSON encodes a value that is made only of texts and whole numbers, which cannot fail.
func MustJSON[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}
