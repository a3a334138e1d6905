package objects

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const planVersion = 1

// A Plan seats members of a group. One pod carries the whole plan, so that it is recorded in one write.
// Each other pod gets a plan with only its own seat when it is pinned to its node.
type Plan struct {
	// Size is the size of the whole group. A plan for replacements seats fewer pods than that.
	Size  int                `json:"size"`
	Seats map[types.UID]Seat `json:"seats"`
}

// A Seat is a member's node, and its place in the group's order, which slices follow.
type Seat struct {
	Node string `json:"node"`
	Slot int    `json:"slot"`
}

type record struct {
	Version int `json:"version"`
	Plan
}

// Annotation is the plan as a pod carries it.
func (p Plan) Annotation() string { return string(MustJSON(record{planVersion, p})) }

// ReadPlan returns the plan that a pod carries, or a plan without seats if it carries none.
// A plan that doesn't seat the pod itself was copied from another pod's manifest, and is ignored.
func ReadPlan(pod *corev1.Pod) (Plan, error) {
	text, given := pod.Annotations[PlanAnnotation]
	if !given {
		return Plan{}, nil
	}
	var r record
	if err := json.Unmarshal([]byte(text), &r); err != nil || r.Version != planVersion || r.Size < 1 || r.Size > MaxGroupSize {
		return Plan{}, fmt.Errorf("the annotation %s is damaged, or from a newer Berth; it is for Berth alone to write", PlanAnnotation)
	}
	if _, own := r.Seats[pod.UID]; !own {
		return Plan{}, nil
	}
	return r.Plan, nil
}
