package objects

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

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

// ReadMember reads a gated pod. One that names no group is a gang of one. An error is the fault of its labels or annotations.
func ReadMember(pod *corev1.Pod, defaultProfile string) (m Member, err error) {
	if m.Request, err = Request(pod, defaultProfile); err != nil {
		return m, err
	}
	m.Pod, m.Request.Demand = pod, Footprint(pod)
	if m.Size, err = GroupSize(pod); err != nil {
		return m, err
	}
	if topology := m.Request.Spec[TopologyKey]; topology != nil {
		if m.Topology, err = input.Decode[Topology](topology); err != nil {
			return m, fmt.Errorf("the annotation %s: %s: %w", SpecAnnotation, TopologyKey, err)
		}
		m.Request.Spec[TopologyKey] = json.RawMessage(strings.TrimSpace(string(topology)))
	}
	if _, err := Estimate(pod); err != nil {
		return m, err
	}
	_, err = ReadPlan(pod)
	return m, err
}

// GroupSize is the number of pods that a pod says its gang has.
func GroupSize(pod *corev1.Pod) (int, error) {
	text, given := pod.Annotations[SizeAnnotation]
	alone := pod.Labels[GroupLabel] == ""
	if _, labelled := pod.Labels[SizeAnnotation]; labelled && !given {
		return 0, fmt.Errorf("%s is among the labels; want it as an annotation", SizeAnnotation)
	}
	if alone && !given {
		return 1, nil
	}
	size, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || size < 1 || size > MaxGroupSize {
		return 0, fmt.Errorf("the annotation %s is %.40q; want the number of pods in the group, from 1 to %d", SizeAnnotation, text, MaxGroupSize)
	}
	if alone && size > 1 {
		return 0, fmt.Errorf("the pod has a group size of %d and no label %s; name its group there", size, GroupLabel)
	}
	return size, nil
}

// Estimate is the longest that a pod is expected to run, or 0 if it doesn't say.
func Estimate(pod *corev1.Pod) (time.Duration, error) {
	if text, given := pod.Annotations[EstimateAnnotation]; given {
		estimate, err := time.ParseDuration(strings.TrimSpace(text))
		if err != nil || estimate <= 0 {
			return 0, fmt.Errorf(`the annotation %s is %.40q; want a time such as "90m" or "48h"`, EstimateAnnotation, text)
		}
		return estimate, nil
	}
	if seconds := pod.Spec.ActiveDeadlineSeconds; seconds != nil {
		return time.Duration(*seconds) * time.Second, nil
	}
	return 0, nil
}

// RoleOf names a pod's role. Pods without the label have one role together.
func RoleOf(pod *corev1.Pod) string {
	if role := pod.Labels[RoleLabel]; role != "" {
		return role
	}
	return "main"
}
