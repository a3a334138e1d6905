package objects

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// Kubernetes 1.35 added these operators. The library that Berth builds with is older.
const (
	tolerationOpLt corev1.TolerationOperator = "Lt"
	tolerationOpGt corev1.TolerationOperator = "Gt"
)

// Tolerates reports whether any of the tolerations matches a taint.
func Tolerates(tolerations []corev1.Toleration, taint *corev1.Taint) bool {
	for _, t := range tolerations {
		if valueInRange(t, taint) {
			t.Operator = corev1.TolerationOpExists // leaves the key and the effect to be matched
		}
		if t.ToleratesTaint(taint) {
			return true
		}
	}
	return false
}

// StaysOnLostNode reports whether a pod tolerates an unreachable node for ever, so that Kubernetes never evicts it for that.
func StaysOnLostNode(pod *corev1.Pod) bool {
	unreachable := corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute}
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.TolerationSeconds == nil && t.ToleratesTaint(&unreachable) })
}

// valueInRange reports whether a toleration has the operator Lt or Gt, and the taint's value satisfies it.
func valueInRange(t corev1.Toleration, taint *corev1.Taint) bool {
	if t.Operator != tolerationOpLt && t.Operator != tolerationOpGt {
		return false
	}
	limit, limitOK := plainInteger(t.Value)
	value, valueOK := plainInteger(taint.Value)
	return limitOK && valueOK && (t.Operator == tolerationOpLt && value < limit || t.Operator == tolerationOpGt && value > limit)
}

// plainInteger refuses "+1" and "01", as Kubernetes does.
func plainInteger(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil && strconv.FormatInt(n, 10) == text
}
