package objects

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A Plan seats members of a gang. One pod carries the whole plan, so that it is recorded in one write.
// Each other pod gets a plan with only its own seat when it is pinned to its node.
type Plan struct {
	// Size is the size of the whole gang. A plan for replacements seats fewer pods than that.
	Size  int                `json:"size"`
	Seats map[types.UID]Seat `json:"seats,omitempty"`

	// The rest came with version 2.

	// Gang tells the gangs of one group apart. It is empty for the one that is named after the group.
	Gang string `json:"gang,omitempty"`
	// Families lists those whose pods may take the gang's seats. It is left out if there is only one.
	Families []string `json:"families,omitempty"`
	// Roles is in the order of the slots. It is left out if there is only one.
	Roles []Role `json:"roles,omitempty"`
	// Started is when the gang was placed.
	Started time.Time `json:"started,omitzero"`
	// PreemptedBy is set on one pod before the first eviction, so that any later leader finishes the job.
	PreemptedBy string `json:"preempted_by,omitempty"`
}

// A Seat is a member's node, and its place in the gang's order, which roles and slices follow.
type Seat struct {
	Node string `json:"node"`
	Slot int    `json:"slot"`
}

// A Role has a run of slots.
type Role struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
}

type record struct {
	Version int `json:"version"`
	Plan
	// Packed takes the place of many seats. It is their JSON, compressed with gzip.
	Packed []byte `json:"packed_seats,omitempty"`
}

const (
	planVersion = 2
	// packAbove leaves most of the 256 KiB of a pod's annotations to its owner.
	packAbove = 64 << 10
	// maxUnpacked has room for the most seats, each with the longest name of a node.
	maxUnpacked = 1 << 20
)

// Annotation is the plan as a pod carries it. It has the lowest version that can say all of it.
func (p Plan) Annotation() string {
	r := record{Version: planVersion, Plan: p}
	if seats := MustJSON(p.Seats); len(seats) > packAbove {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(seats) // a buffer takes all
		_ = w.Close()
		r.Seats, r.Packed = nil, packed.Bytes()
	} else if p.Gang+p.PreemptedBy == "" && len(p.Families)+len(p.Roles) == 0 && p.Started.IsZero() {
		r.Version = 1
	}
	return string(MustJSON(r))
}

// Only returns the plan with the seat of just one pod.
func (p Plan) Only(pod types.UID) Plan {
	p.Seats = map[types.UID]Seat{pod: p.Seats[pod]}
	return p
}

// ReadPlan returns the plan that a pod carries, or a plan without seats if it carries none.
// A plan that doesn't seat the pod itself was copied from another pod's manifest, and is ignored.
func ReadPlan(pod *corev1.Pod) (Plan, error) { return readPlan(pod, PlanAnnotation) }

// ReadPromise is [ReadPlan] for the seats that are promised to a gang that waits.
func ReadPromise(pod *corev1.Pod) (Plan, error) { return readPlan(pod, PromiseAnnotation) }

func readPlan(pod *corev1.Pod, annotation string) (Plan, error) {
	text, given := pod.Annotations[annotation]
	if !given {
		return Plan{}, nil
	}
	var r record
	if json.Unmarshal([]byte(text), &r) != nil || r.unpack() != nil || !r.isSound() {
		return Plan{}, fmt.Errorf("the annotation %s is damaged, or from a newer Berth; it is for Berth alone to write", annotation)
	}
	if _, own := r.Seats[pod.UID]; !own {
		return Plan{}, nil
	}
	return r.Plan, nil
}

func (r *record) unpack() error {
	if r.Packed == nil {
		return nil
	}
	seats, err := gzip.NewReader(bytes.NewReader(r.Packed))
	if err != nil {
		return err
	}
	return json.NewDecoder(io.LimitReader(seats, maxUnpacked)).Decode(&r.Seats)
}

func (r *record) isSound() bool {
	inRange := func(n int) bool { return n >= 1 && n <= MaxGroupSize }
	const longestID = 512
	return r.Version >= 1 && r.Version <= planVersion && inRange(r.Size) && max(len(r.Gang), len(r.PreemptedBy)) <= longestID &&
		!slices.ContainsFunc(r.Roles, func(role Role) bool { return !inRange(role.Count) })
}
