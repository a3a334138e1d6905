package webhook

import (
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// gangFields are the fields of a pod template that make its pods a gang.
type gangFields struct {
	labels, annotations map[string]string
	schedulerName       string
	gate                bool
}

// asStoredIn returns the same fields with the values of a stored Job's template, and without
// those that it lacks.
//
// Sending a manifest again, as kubectl replace does, drops what the webhook added. The API
// server would refuse that, because a Job's template is immutable. For the same reason, the
// fields must be put back as they were, even if the Job would get other values today.
func (f gangFields) asStoredIn(stored template) gangFields {
	if !stored.gated() {
		return gangFields{} // the webhook did not see this Job's creation
	}
	return gangFields{
		labels:        valuesIn(stored.Metadata.Labels, f.labels),
		annotations:   valuesIn(stored.Metadata.Annotations, f.annotations),
		schedulerName: stored.Spec.SchedulerName,
		gate:          true,
	}
}

// valuesIn returns the entries of stored whose keys are in wanted.
func valuesIn(stored, wanted map[string]string) map[string]string {
	values := map[string]string{}
	for key := range wanted {
		if value, found := stored[key]; found {
			values[key] = value
		}
	}
	return values
}

// patch returns the operations that add the fields which a template lacks.
func (f gangFields) patch(t template) (operations []operation) {
	if labels := filled(t.Metadata.Labels, f.labels); len(labels) > len(t.Metadata.Labels) {
		operations = append(operations, set("metadata/labels", labels))
	}
	if annotations := filled(t.Metadata.Annotations, f.annotations); len(annotations) > len(t.Metadata.Annotations) {
		operations = append(operations, set("metadata/annotations", annotations))
	}
	// The API server fills in the default before admission, so it cannot be told from a choice.
	current := t.Spec.SchedulerName
	if (current == "" || current == corev1.DefaultSchedulerName) && f.schedulerName != "" && f.schedulerName != current {
		operations = append(operations, set("spec/schedulerName", f.schedulerName))
	}
	if f.gate && !t.gated() {
		operations = append(operations, set("spec/schedulingGates", append(t.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: objects.Gate})))
	}
	return operations
}

// filled returns the entries of both maps. Those of own win.
func filled(own, defaults map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, defaults)
	maps.Copy(all, own)
	return all
}

// An operation is one step of a JSON Patch.
type operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
}

// set writes a whole field of the pod template. An "add" works whether or not the field exists.
// Its parent must exist, and the API server always sends the template's metadata and spec.
func set[T string | map[string]string | []corev1.PodSchedulingGate](field string, value T) operation {
	encoded, _ := json.Marshal(value) // none of these types can fail
	return operation{Op: "add", Path: "/spec/template/" + field, Value: encoded}
}
