package objects

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/sdk"
)

// Candidate describes a node, without what is used of it. The error names the
// annotations that were left out; the candidate is good even so.
func Candidate(node *corev1.Node) (berth.Candidate, error) {
	c := berth.Candidate{
		ID: node.Name, Labels: node.Labels, Capacity: resources(node.Status.Allocatable),
		Metrics: map[string]float64{}, Cordoned: node.Spec.Unschedulable,
	}
	var taints []string
	for _, taint := range node.Spec.Taints {
		taints = append(taints, taint.ToString())
	}
	if taints != nil {
		c.Sets = map[string][]string{"taints": taints}
	}
	var errs []error
	for key, text := range node.Annotations {
		name, isMetric := strings.CutPrefix(key, metricPrefix)
		if !isMetric {
			continue
		}
		if value, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && math.Abs(value) <= math.MaxFloat64 {
			c.Metrics[name] = value
		} else {
			errs = append(errs, fmt.Errorf("the annotation %s is %.40q; want a number", key, text))
		}
	}
	return c, errors.Join(errs...)
}

// SameNode reports whether two versions of a trimmed node say the same.
func SameNode(a, b *corev1.Node) bool {
	return a == b || maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		equality.Semantic.DeepEqual(a.Spec, b.Spec) && equality.Semantic.DeepEqual(a.Status, b.Status)
}

// NotReady is false for a node that has no such condition yet: that one is tainted.
func NotReady(node *corev1.Node) bool {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status != corev1.ConditionTrue
		}
	}
	return false
}

var largestAmount = *resource.NewMilliQuantity(sdk.MaxMilli, resource.DecimalSI)

// resources leaves out amounts of 0, and lowers those that Berth cannot count to the largest it can.
func resources(list corev1.ResourceList) berth.Resources {
	amounts := make(berth.Resources, len(list)+1)
	for name, quantity := range list {
		if quantity.Cmp(largestAmount) > 0 {
			quantity = largestAmount
		}
		if quantity.Sign() > 0 {
			amounts[string(name)] = berth.Milli(quantity.MilliValue())
		}
	}
	return amounts
}
