package objects

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/network"
)

// MaxGroupSize keeps a plan within the 256 KiB that a pod's annotations may take.
const MaxGroupSize = 2048

// TopologyKey is the key of a request's spec that holds a [Topology].
const TopologyKey = network.SpecKey

// Topology is how close a gang is to be, as the topology plugin reads it.
type Topology = network.Spec

// A Member is a pod of a gang.
type Member struct {
	*corev1.Pod
	// Request has the pod's footprint as its demand.
	Request  berth.Request
	Size     int
	Topology Topology
}

// ReadMember reads a gated pod. An error is the fault of its labels or annotations.
func ReadMember(pod *corev1.Pod, defaultProfile string) (m Member, err error) {
	if m.Request, err = Request(pod, defaultProfile); err != nil {
		return m, err
	}
	m.Pod, m.Request.Demand = pod, Footprint(pod)
	if pod.Labels[GroupLabel] == "" {
		return m, fmt.Errorf("the pod has the gate %s and no label %s; name its group there", Gate, GroupLabel)
	}
	size := pod.Annotations[SizeAnnotation]
	if m.Size, err = strconv.Atoi(strings.TrimSpace(size)); err != nil || m.Size < 1 || m.Size > MaxGroupSize {
		return m, fmt.Errorf("the annotation %s is %.40q; want the number of pods in the group, from 1 to %d", SizeAnnotation, size, MaxGroupSize)
	}
	if topology := m.Request.Spec[TopologyKey]; topology != nil {
		if m.Topology, err = input.Decode[Topology](topology); err != nil {
			return m, fmt.Errorf("the annotation %s: %s: %w", specAnnotation, TopologyKey, err)
		}
		m.Request.Spec[TopologyKey] = json.RawMessage(strings.TrimSpace(string(topology)))
	}
	_, err = ReadPlan(pod)
	return m, err
}

// Index is a pod's completion index in its Job, if it has one.
func Index(pod *corev1.Pod) (int, bool) {
	index, err := strconv.Atoi(cmp.Or(pod.Annotations[batchv1.JobCompletionIndexAnnotation], pod.Labels[batchv1.JobCompletionIndexAnnotation]))
	return index, err == nil
}

// Owner is a pod's controller; the zero value if it has none.
func Owner(pod *corev1.Pod) metav1.OwnerReference {
	return *cmp.Or(metav1.GetControllerOfNoCopy(pod), new(metav1.OwnerReference))
}
