package gang

import (
	"fmt"
	"maps"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/kube/rules"
)

var (
	now    = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	levels = []string{"block", "rack"}
)

// An option changes a test's pod.
type option func(*mirror.GroupPod)

type pods = []mirror.GroupPod

// pod returns a gated pod of a group of the given size, a minute old. Its UID is its name.
func pod(name string, size int, options ...option) mirror.GroupPod {
	p := mirror.GroupPod{Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "ns", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(now.Add(-time.Minute)),
			Labels: map[string]string{objects.GroupLabel: "g"}, Annotations: map[string]string{"berth.io/group-size": strconv.Itoa(size)},
		},
		Spec: corev1.PodSpec{SchedulingGates: []corev1.PodSchedulingGate{{Name: objects.Gate}}},
	}}
	p.Plan.Size = size
	for _, apply := range options {
		apply(&p)
	}
	return p
}

// seated gives a pod a plan of its own, and leaves it gated.
func seated(node string, slot int) option {
	return func(p *mirror.GroupPod) {
		p.Planner, p.Plan.Seats = p.Pod, map[types.UID]objects.Seat{p.UID: {Node: node, Slot: slot}}
	}
}

func pinned(node string, slot int) option {
	return func(p *mirror.GroupPod) {
		seated(node, slot)(p)
		p.Spec.SchedulingGates = nil
	}
}

func bound(node string, slot int) option {
	return func(p *mirror.GroupPod) {
		pinned(node, slot)(p)
		p.Spec.NodeName = node
	}
}

// onePlan joins the seats of some pods into one plan, which the first pod carries.
func onePlan(group ...mirror.GroupPod) pods {
	seats := map[types.UID]objects.Seat{}
	for i, p := range group {
		maps.Copy(seats, p.Plan.Seats)
		group[i].Planner, group[i].Plan.Seats = group[0].Pod, seats
	}
	return group
}

func succeeded(p *mirror.GroupPod) { p.Status.Phase = corev1.PodSucceeded }
func failed(p *mirror.GroupPod)    { p.Status.Phase = corev1.PodFailed }
func deleted(p *mirror.GroupPod)   { p.DeletionTimestamp = new(metav1.NewTime(now)) }

func aged(age time.Duration) option {
	return func(p *mirror.GroupPod) { p.CreationTimestamp = metav1.NewTime(now.Add(-age)) }
}

func ownedBy(job string) option {
	return func(p *mirror.GroupPod) {
		p.OwnerReferences = []metav1.OwnerReference{{Name: job, UID: types.UID(job), Controller: new(true)}}
	}
}

func inJob(job string, index int) option {
	return func(p *mirror.GroupPod) {
		ownedBy(job)(p)
		p.Annotations[batchv1.JobCompletionIndexAnnotation] = strconv.Itoa(index)
	}
}

func labelled(key, value string) option {
	return func(p *mirror.GroupPod) { p.Labels[key] = value }
}

func as(role string) option { return labelled(objects.RoleLabel, role) }

// planned changes the plan that seats a pod.
func planned(edit func(*objects.Plan)) option { return func(p *mirror.GroupPod) { edit(&p.Plan) } }

func annotated(key, value string) option {
	return func(p *mirror.GroupPod) { p.Annotations["berth.io/"+key] = value }
}

// spec sets fields of a pod's spec from YAML.
func spec(t *testing.T, text string) option {
	return func(p *mirror.GroupPod) { require.NoError(t, yaml.UnmarshalStrict([]byte(text), &p.Spec)) }
}

func groupOf(name string, group pods) mirror.Group {
	return mirror.Group{NamespacedName: types.NamespacedName{Namespace: "ns", Name: name}, Pods: group}
}

// rosterOf is for a group that is one gang.
func rosterOf(t *testing.T, group ...mirror.GroupPod) *roster {
	rosters := splitGroup(groupOf("g", group), "gangs")
	require.Len(t, rosters, 1)
	require.Empty(t, rosters[0].unreadable)
	return rosters[0]
}

// testEnvironment has the claim "shared", which any node can mount, and a claim for each rack, named after it.
func testEnvironment() environment {
	return environment{
		now: now, levels: map[string][]string{"gangs": levels}, queueOf: newSettings(berth.Config{}).queueOf,
		whyNotCreated: func(objects.Member) string { return "" },
		volumeOf: func(claim string) (v rules.Volume, err error) {
			if len(claim) == 1 {
				inRack := corev1.NodeSelectorRequirement{Key: "rack", Operator: corev1.NodeSelectorOpIn, Values: []string{claim}}
				v.Affinity = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{inRack}}}}
			} else if claim != "shared" {
				err = fmt.Errorf("%s is not bound", claim)
			}
			return v, err
		},
	}
}

func find(r *roster) findings { return findOrders(r, testEnvironment()) }

func requestOf(t *testing.T, group ...mirror.GroupPod) *request {
	r := rosterOf(t, group...)
	request, err := newRequest(r.id, find(r).orders[0], testEnvironment(), new(rules.Neighbours), func(*rules.Nodes) {})
	require.NoError(t, err)
	require.NoError(t, request.Validate())
	return request
}

// cluster has the nodes a1, a2, b1 and c1. A name's letter is the node's rack. Racks a and b share a block.
func cluster() map[string]*corev1.Node {
	nodes := map[string]*corev1.Node{}
	for name, block := range map[string]string{"a1": "x", "a2": "x", "b1": "x", "c1": "y"} {
		nodes[name] = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"block": block, "rack": name[:1]}}}
	}
	return nodes
}

func namesOf[P interface{ GetName() string }](list []P) (names []string) {
	for _, p := range list {
		names = append(names, p.GetName())
	}
	return names
}
