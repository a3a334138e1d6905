package gang

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

func TestWhichNodesAreEligible(t *testing.T) {
	const (
		tainted = `spec: {taints: [{key: tier, value: "5", effect: NoSchedule}]}`
		outside = "1 outside the pod's node selector or affinity"
	)
	for name, c := range map[string]struct{ node, pod, ruledOut string }{
		"a ready node is eligible":             {`status: {conditions: [{type: Ready, status: "True"}]}`, `{}`, ""},
		"a node of unknown readiness is not":   {`status: {conditions: [{type: Ready, status: Unknown}]}`, `{}`, "1 not ready"},
		"a cordoned node is not":               {`spec: {unschedulable: true}`, `{}`, "1 cordoned"},
		"the selector must match":              {`metadata: {labels: {rack: b}}`, `nodeSelector: {rack: a}`, outside},
		"a taint must be tolerated":            {tainted, `{}`, "1 with the untolerated taint tier"},
		"so must one that evicts":              {`spec: {taints: [{key: tier, effect: NoExecute}]}`, `{}`, "1 with the untolerated taint tier"},
		"a taint that only prefers is ignored": {`spec: {taints: [{key: tier, effect: PreferNoSchedule}]}`, `{}`, ""},
		"a tolerated taint is no obstacle":     {tainted, `tolerations: [{key: tier, operator: Exists}]`, ""},
		"a toleration may compare numbers":     {tainted, `tolerations: [{key: tier, operator: Gt, value: "4"}]`, ""},
		"required affinity must match, by name too": {`metadata: {name: one}`, `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
			{nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [two]}]}]}}}`, outside},
	} {
		t.Run(name, func(t *testing.T) {
			names, ruledOut := eligible(map[string]*corev1.Node{"one": read[corev1.Node](t, c.node)}, pod("a", 1, spec(t, c.pod)).Pod, domain{})
			assert.Equal(t, c.ruledOut, ruledOut)
			assert.Equal(t, c.ruledOut == "", slices.Contains(names, "one"))
			assert.NotNil(t, names, "a nil list would allow every node")
		})
	}
}

func TestEachNodeIsRuledOutForOneReason(t *testing.T) {
	nodes := cluster()
	nodes["a2"].Spec.Unschedulable, nodes["b1"].Spec.Unschedulable = true, true
	names, ruledOut := eligible(nodes, pod("x", 2).Pod, domain{levels, pods{pod("a", 2, bound("a1", 0))}})
	assert.Equal(t, []string{"a1"}, names)
	assert.Equal(t, "1 cordoned, 2 outside the group's rack", ruledOut)
}

func TestWhichOrderIsPlacedFirst(t *testing.T) {
	old, running := aged(time.Hour), bound("a1", 0)
	for name, c := range map[string]struct {
		g, h pods
		want string
	}{
		"priority comes before age":                {pods{pod("a", 1, old)}, pods{pod("b", 1, spec(t, `priority: 1`))}, "b a"},
		"the older group comes first":              {pods{pod("a", 1)}, pods{pod("b", 1, old)}, "b a"},
		"a replacement is as old as its group":     {pods{pod("a", 1)}, pods{pod("peer", 2, running, old), pod("b", 2, aged(0))}, "b a"},
		"a pod that has ended doesn't add its age": {pods{pod("a", 1)}, pods{pod("gone", 1, failed, old), pod("b", 1, aged(0))}, "a b"},
		"names and then slots break ties":          {pods{pod("peer", 3, running), pod("b", 3), pod("c", 3)}, pods{pod("a", 1)}, "b c a"},
	} {
		t.Run(name, func(t *testing.T) {
			g, _ := newRoster(groupOf("g", c.g), "gangs")
			h, _ := newRoster(groupOf("h", c.h), "gangs")
			queue := slices.Concat(find(g).orders, find(h).orders)
			slices.Reverse(queue)
			slices.SortFunc(queue, compareOrders)
			var names []string
			for _, o := range queue {
				names = append(names, o.members[0].Name)
			}
			assert.Equal(t, c.want, strings.Join(names, " "))
		})
	}
}

func TestWhoGetsRoomThatAppearsDuringAPass(t *testing.T) {
	orders := []*order{new(order), new(order), new(order)} // it is the last one's turn
	for name, c := range map[string]struct {
		fit  []int
		want int // -1 for none
	}{
		"an order that doesn't fit is passed over":      {[]int{0}, -1},
		"those passed over don't hold up one that fits": {[]int{2}, 2},
		"one passed over that now fits comes first":     {[]int{1, 2}, 1},
		"of those, the first in the queue":              {[]int{0, 1, 2}, 0},
	} {
		chosen, plan := choose(orders[2], orders[:2], func(o *order) (objects.Plan, bool) {
			i := slices.Index(orders, o)
			return objects.Plan{Size: i + 1}, slices.Contains(c.fit, i)
		})
		assert.Equal(t, c.want, slices.Index(orders, chosen), name)
		assert.Equal(t, c.want+1, plan.Size, "the plan is that of the chosen order: "+name)
	}
}

func TestSeating(t *testing.T) {
	type seats = map[types.UID]objects.Seat
	for name, c := range map[string]struct {
		group      pods
		placements []berth.Placement
		want       seats
	}{
		"pods take nodes in the picker's sequence": {
			pods{pod("a", 3), pod("b", 3), pod("c", 3)}, []berth.Placement{{Candidate: "b1", Count: 2}, {Candidate: "a1", Count: 1}},
			seats{"a": {Node: "b1", Slot: 0}, "b": {Node: "b1", Slot: 1}, "c": {Node: "a1", Slot: 2}},
		},
		"a replacement's plan has its own slot, and the group's size": {
			pods{pod("a", 3, bound("a1", 0)), pod("x", 3)}, []berth.Placement{{Candidate: "a2", Count: 1}}, seats{"x": {Node: "a2", Slot: 1}},
		},
	} {
		assert.Equal(t, objects.Plan{Size: 3, Seats: c.want}, find(rosterOf(t, c.group...)).orders[0].seat(c.placements), name)
	}
}
