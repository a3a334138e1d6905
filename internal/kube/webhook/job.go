package webhook

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// copiedAnnotations are copied from a Job to its pod template.
var copiedAnnotations = []string{objects.TopologyAnnotation, objects.ProfileAnnotation, objects.SpecAnnotation, objects.EstimateAnnotation}

// A job is the part of a batch/v1 Job that the webhook reads. Anyone may call the webhook, so
// it doesn't decode the rest. Resource quantities, for one, can be made very slow to parse.
type job struct {
	Metadata struct {
		Name            string            `json:"name"`
		GenerateName    string            `json:"generateName"`
		Labels          map[string]string `json:"labels"`
		Annotations     map[string]string `json:"annotations"`
		OwnerReferences []owner           `json:"ownerReferences"`
	} `json:"metadata"`
	Spec struct {
		Parallelism           *int32   `json:"parallelism"`
		Completions           *int32   `json:"completions"`
		ActiveDeadlineSeconds int64    `json:"activeDeadlineSeconds"`
		Template              template `json:"template"`
	} `json:"spec"`
}

type owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Controller bool   `json:"controller"`
}

type template struct {
	Metadata struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		NodeName        string                     `json:"nodeName"`
		SchedulerName   string                     `json:"schedulerName"`
		SchedulingGates []corev1.PodSchedulingGate `json:"schedulingGates"`
	} `json:"spec"`
}

func (t template) gated() bool {
	return slices.Contains(t.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: objects.Gate})
}

// queue returns the queue that the Job's pods will have. The template's label comes first,
// because it is never overwritten.
func (j *job) queue() (name string, labelled bool) {
	if name, labelled = j.Spec.Template.Metadata.Labels[objects.QueueLabel]; !labelled {
		name, labelled = j.Metadata.Labels[objects.QueueLabel]
	}
	return name, labelled
}

// wantsGang reports whether the webhook should complete the Job's template. A JobSet's group
// may span several Jobs, so its size and its other fields cannot be derived from one of them.
func (j *job) wantsGang() bool {
	_, labelled := j.queue()
	inJobSet := slices.ContainsFunc(j.Metadata.OwnerReferences, func(o owner) bool {
		return o.Controller && o.Kind == "JobSet" && strings.HasPrefix(o.APIVersion, "jobset.x-k8s.io/")
	})
	return labelled && (!inJobSet || j.Spec.Template.Metadata.Labels[objects.GroupLabel] == "")
}

// whyNoGang says why the Job's pods could never be placed as a gang, or returns "". Denying
// such a Job tells the user at once.
func (j *job) whyNoGang() string {
	const orUnlabel = ", or remove the label " + objects.QueueLabel
	queue, _ := j.queue()
	_, sizeGiven := j.Spec.Template.Metadata.Annotations[objects.SizeAnnotation]
	switch size := j.size(); {
	case queue == "":
		return "the label " + objects.QueueLabel + " is empty; name a queue there, or remove the label"
	case j.Spec.Template.Spec.NodeName != "":
		return "spec.template.spec.nodeName is set, so the pods cannot wait at Berth's scheduling gate; use a nodeSelector instead" + orUnlabel
	case !sizeGiven && size < 1:
		return "the Job runs no pods, so its gang would have no size; set parallelism and completions to 1 or more, and pause the Job with suspend" + orUnlabel
	case !sizeGiven && size > objects.MaxGroupSize:
		return fmt.Sprintf("the Job runs %d pods at once, and a gang may have at most %d; lower parallelism%s", size, objects.MaxGroupSize, orUnlabel)
	}
	return ""
}

// size is the number of pods that the Job controller creates at the start.
func (j *job) size() int {
	size := int32(1)
	if j.Spec.Parallelism != nil {
		size = *j.Spec.Parallelism
	}
	if j.Spec.Completions != nil {
		size = min(size, *j.Spec.Completions)
	}
	return int(size)
}

// group makes a label value of the Job's name. The API server generates a name only after
// admission, so such a Job has just its prefix. A label value must end in a letter or digit.
func (j *job) group() string {
	name := cmp.Or(j.Metadata.Name, j.Metadata.GenerateName)
	return strings.TrimRight(name[:min(len(name), validation.LabelValueMaxLength)], "-.")
}

// gangFields returns all that the Job's template needs, whether or not it has some already.
func (j *job) gangFields(schedulerName string) gangFields {
	queue, _ := j.queue()
	f := gangFields{
		labels:        map[string]string{objects.QueueLabel: queue, objects.GroupLabel: j.group()},
		annotations:   map[string]string{objects.SizeAnnotation: strconv.Itoa(j.size())},
		schedulerName: schedulerName,
		gate:          true,
	}
	// A deadline too long for a Go duration, 292 years, is a way to say that there is none.
	if seconds := j.Spec.ActiveDeadlineSeconds; seconds > 0 && seconds <= int64(math.MaxInt64/time.Second) {
		f.annotations[objects.EstimateAnnotation] = fmt.Sprintf("%ds", seconds)
	}
	for _, key := range copiedAnnotations {
		if value, given := j.Metadata.Annotations[key]; given {
			f.annotations[key] = value
		}
	}
	return f
}
