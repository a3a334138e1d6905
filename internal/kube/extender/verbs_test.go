package extender

import (
	"fmt"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	wire "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

func cpu(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

func pod(name, node, amount string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), ResourceVersion: "1"},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpu(amount)}}}},
	}
}

// packing has nodes of 128 processors, each named for what one pod uses of it.
func packing(t *testing.T, nodes ...string) *Extender {
	s, err := berth.New(t.Context(), berth.Config{Profiles: map[string]berth.Profile{"default": {Scorers: []berth.Entry{{Plugin: "builtin:most-allocated"}}}}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	m := mirror.New(s, mirror.Profiles{}, hclog.NewNullLogger())
	for _, name := range nodes {
		m.PutNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Allocatable: cpu("128")}})
		m.PutPod(pod("on-"+name, name, name))
	}
	return &Extender{Mirror: m, Logger: hclog.NewNullLogger()}
}

func TestOnlyTheBestGetsTheTopScore(t *testing.T) {
	nodes := []string{"0", "50", "99.999", "100", "128"}
	scores, err := packing(t, nodes...).prioritize(t.Context(), &wire.ExtenderArgs{Pod: pod("new", "", "100m"), NodeNames: &nodes})
	require.NoError(t, err)
	assert.Equal(t, wire.HostPriorityList{{Host: "0"}, {Host: "50", Score: 5}, {Host: "99.999", Score: 9}, {Host: "100", Score: 10}, {Host: "128"}}, scores)
}

func TestAShortlistKeepsTheBestAndTheirScoresFollow(t *testing.T) {
	nodes := []string{"1", "30", "128", "20", "10"}
	e, args := packing(t, nodes...), &wire.ExtenderArgs{Pod: pod("new", "", "1"), NodeNames: &nodes}
	e.Shortlist = 2
	result, err := e.filter(t.Context(), args)
	require.NoError(t, err)
	assert.Equal(t, []string{"30", "20"}, *result.NodeNames)
	assert.Equal(t, wire.FailedNodesMap{"128": "insufficient cpu"}, result.FailedNodes)
	args.NodeNames = result.NodeNames
	for _, from := range []string{"the filter's findings", "a cycle of its own"} {
		scores, err := e.prioritize(t.Context(), args)
		require.NoError(t, err)
		assert.Equal(t, wire.HostPriorityList{{Host: "30", Score: 10}, {Host: "20"}}, scores, from)
	}
}

func TestPreemptKeepsTheNodesThatTheVictimsFreeInBothForms(t *testing.T) {
	e, urgent := packing(t, "127", "128"), pod("urgent", "", "2")
	enough, none := &wire.MetaVictims{Pods: []*wire.MetaPod{{UID: "on-128"}}, NumPDBViolations: 1}, new(wire.MetaVictims)
	for _, args := range []wire.ExtenderPreemptionArgs{
		{Pod: urgent, NodeNameToMetaVictims: map[string]*wire.MetaVictims{"128": enough, "127": none}},
		{Pod: urgent, NodeNameToVictims: map[string]*wire.Victims{"128": {Pods: []*corev1.Pod{pod("on-128", "128", "128")}, NumPDBViolations: 1}, "127": {}}},
	} {
		result, err := e.preempt(t.Context(), &args)
		require.NoError(t, err)
		assert.Equal(t, map[string]*wire.MetaVictims{"128": enough}, result.NodeNameToMetaVictims)
	}
	after, err := e.filter(t.Context(), &wire.ExtenderArgs{Pod: urgent, NodeNames: &[]string{"128"}})
	require.NoError(t, err)
	assert.Empty(t, *after.NodeNames, "the victim still counts")
}

func TestPreemptCountsAGangWhole(t *testing.T) {
	e := packing(t, "127", "128")
	for i, node := range []string{"127", "elsewhere", "elsewhere"} {
		member := pod(fmt.Sprint("member", i), node, "1")
		plan := objects.Plan{Size: 3, Seats: map[types.UID]objects.Seat{member.UID: {Node: node, Slot: i}}}
		member.Labels, member.Annotations = map[string]string{objects.GroupLabel: "g"}, map[string]string{objects.PlanAnnotation: plan.Annotation()}
		e.Mirror.PutPod(member)
	}
	e.Mirror.PutPod(pod("small", "128", "0"))
	oneOfThree, two := &wire.MetaVictims{Pods: []*wire.MetaPod{{UID: "member0"}}}, &wire.MetaVictims{Pods: []*wire.MetaPod{{UID: "on-128"}, {UID: "small"}}}
	result, err := e.preempt(t.Context(), &wire.ExtenderPreemptionArgs{Pod: pod("urgent", "", "1"), NodeNameToMetaVictims: map[string]*wire.MetaVictims{"127": oneOfThree, "128": two}})
	require.NoError(t, err)
	assert.Equal(t, map[string]*wire.MetaVictims{"128": two}, result.NodeNameToMetaVictims)
}
