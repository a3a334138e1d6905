package rules_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/kube/rules"
)

func read[T any](t *testing.T, text string) *T {
	value := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), value))
	return value
}

// engineWith has the filters, and some nodes.
func engineWith(t *testing.T, picker *berth.Entry, nodes ...*corev1.Node) *engine.Engine {
	s, err := berth.New(t.Context(), berth.Config{Profiles: map[string]berth.Profile{"default": {Picker: picker}}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	filters, err := rules.Filters(t.Context())
	require.NoError(t, err)
	q, err := s.OpenDrivenQueue(nil, filters...)
	require.NoError(t, err)
	for _, node := range nodes {
		require.NoError(t, q.Engine.Put(rules.Candidate(node)))
	}
	return q.Engine
}

func TestWhichNodesAreRuledOut(t *testing.T) {
	const (
		tainted = `spec: {taints: [{key: tier, value: "5", effect: NoSchedule}]}`
		outside = "outside the pod's node selector or affinity"
		far     = "out of reach of the pod's volumes"
		inZoneA = `metadata: {labels: {topology.kubernetes.io/zone: a}}`
	)
	for name, c := range map[string]struct{ node, pod, volume, why string }{
		"a ready node is eligible":             {node: `status: {conditions: [{type: Ready, status: "True"}]}`},
		"a node of unknown readiness is not":   {node: `status: {conditions: [{type: Ready, status: Unknown}]}`, why: "not ready"},
		"a cordoned node is not":               {node: `spec: {unschedulable: true}`, why: "cordoned"},
		"unless the pod tolerates the cordon":  {node: `spec: {unschedulable: true}`, pod: `tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}]`},
		"the selector must match":              {node: `metadata: {labels: {rack: b}}`, pod: `nodeSelector: {rack: a}`, why: outside},
		"an empty value can match":             {node: `metadata: {labels: {gpu: ""}}`, pod: `nodeSelector: {gpu: ""}`},
		"a taint must be tolerated":            {node: tainted, why: "with the untolerated taint tier"},
		"so must one that evicts":              {node: `spec: {taints: [{key: tier, effect: NoExecute}]}`, why: "with the untolerated taint tier"},
		"a taint that only prefers is ignored": {node: `spec: {taints: [{key: tier, effect: PreferNoSchedule}]}`},
		"a tolerated taint is no obstacle":     {node: tainted, pod: `tolerations: [{key: tier, operator: Exists}]`},
		"a toleration may compare numbers":     {node: tainted, pod: `tolerations: [{key: tier, operator: Gt, value: "4"}]`},
		"required affinity must match, by name too": {pod: `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
			{nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [two]}]}]}}}`, why: outside},
		"a volume's affinity must match": {
			node: `metadata: {labels: {disk: a}}`, volume: `spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: In, values: [b]}]}]}}}`, why: far,
		},
		"so must its zone":                      {node: inZoneA, volume: `metadata: {labels: {topology.kubernetes.io/zone: b}}`, why: far},
		"it may be in several":                  {node: inZoneA, volume: `metadata: {labels: {topology.kubernetes.io/zone: b__a}}`},
		"a beta label counts":                   {node: inZoneA, volume: `metadata: {labels: {failure-domain.beta.kubernetes.io/zone: b}}`, why: far},
		"and matches the node's newer label":    {node: inZoneA, volume: `metadata: {labels: {failure-domain.beta.kubernetes.io/zone: a}}`},
		"a node in no zone reaches all of them": {volume: `metadata: {labels: {topology.kubernetes.io/zone: b}}`},
	} {
		t.Run(name, func(t *testing.T) {
			node, nodes := read[corev1.Node](t, c.node), rules.NodesFor(&corev1.Pod{Spec: *read[corev1.PodSpec](t, c.pod)})
			node.Name, nodes.Volumes = "one", []rules.Volume{rules.VolumeOf(read[corev1.PersistentVolume](t, c.volume))}
			assert.Equal(t, c.why, nodes.Check()(node))

			r := berth.Request{ID: "r", Spec: map[string]json.RawMessage{}}
			nodes.AddTo(r.Spec)
			d, err := engineWith(t, nil, node).Schedule(t.Context(), r)
			require.NoError(t, err)
			assert.Equal(t, c.why == "", d.Status == berth.StatusPlaced, "the filter agrees")
			assert.Contains(t, d.Reason, c.why)
		})
	}
}

func TestWhichClaimsAreAccepted(t *testing.T) {
	const bound = `metadata: {annotations: {pv.kubernetes.io/bind-completed: "yes"}}`
	require.NoError(t, rules.CheckClaim(read[corev1.PersistentVolumeClaim](t, `{`+bound+`, spec: {volumeName: v}}`)))
	for claim, want := range map[string]string{
		`{}`:                      "it is not bound",
		`{spec: {volumeName: v}}`: "it is not bound",
		`{` + bound + `, spec: {volumeName: v}, status: {phase: Lost}}`:           "has lost its volume",
		`{` + bound + `, spec: {volumeName: v, accessModes: [ReadWriteOncePod]}}`: "ReadWriteOncePod",
	} {
		assert.ErrorContains(t, rules.CheckClaim(read[corev1.PersistentVolumeClaim](t, claim)), want)
	}
}

func TestPodsKeepAwayFromEachOther(t *testing.T) {
	apart := func(from, over string) string {
		return `affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: ` + from + `}}, topologyKey: ` + over + `}]}}`
	}
	const (
		host   = corev1.LabelHostname
		port   = `containers: [{ports: [{hostPort: 80}]}]`
		spread = `topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: gang}}}]`
	)
	// The nodes are a1, a2 and b1, each in the zone of its letter. One other pod runs on a1.
	for name, c := range map[string]struct {
		other, gang string
		count       int
		want        string // the members by zone, or a part of the refusal
	}{
		"a host port allows one to a node":     {gang: port, count: 3, want: "map[a:2 b:1]"},
		"and no more":                          {gang: port, count: 4, want: "no"},
		"another pod's port takes its node":    {other: `spec: {` + port + `}`, gang: port, count: 3, want: "no"},
		"another protocol is another port":     {other: `spec: {containers: [{ports: [{hostPort: 80, protocol: UDP}]}]}`, gang: port, count: 3, want: "map[a:2 b:1]"},
		"anti-affinity allows one to a node":   {gang: apart("gang", host), count: 3, want: "map[a:2 b:1]"},
		"and not two":                          {gang: apart("gang", host), count: 4, want: "no"},
		"or one to a zone":                     {gang: apart("gang", "zone"), count: 2, want: "map[a:1 b:1]"},
		"it keeps away from another pod":       {other: `metadata: {labels: {app: db}}`, gang: apart("db", "zone"), count: 3, want: "map[b:3]"},
		"but only in its own namespace":        {other: `metadata: {namespace: other, labels: {app: gang}}`, gang: apart("gang", host), count: 3, want: "map[a:2 b:1]"},
		"another pod's anti-affinity counts":   {other: `spec: {` + apart("gang", "zone") + `}`, count: 3, want: "map[b:3]"},
		"a hard spread evens out the zones":    {gang: spread, count: 6, want: "map[a:3 b:3]"},
		"and counts the pods that are running": {other: `metadata: {labels: {app: gang}}`, gang: spread, count: 5, want: "map[a:2 b:3]"},
	} {
		for _, picker := range []*berth.Entry{nil, {Plugin: "builtin:topology", Config: []byte(`{"levels": ["zone"]}`)}} {
			var nodes []*corev1.Node
			for _, name := range []string{"a1", "a2", "b1"} {
				nodes = append(nodes, read[corev1.Node](t, fmt.Sprintf(`{metadata: {name: %s, labels: {%s: %[1]s, zone: %.1[1]s}}, status: {allocatable: {pods: "9"}}}`, name, host)))
			}
			e, other := engineWith(t, picker, nodes...), objects.TrimPod(read[corev1.Pod](t, c.other))
			member := read[corev1.Pod](t, `{metadata: {labels: {app: gang}}, spec: {schedulingGates: [{name: berth.io/gang}], `+c.gang+`}}`)
			var n rules.Neighbours
			n.Set("a1", []*corev1.Pod{other})
			n.Set("gang", []*corev1.Pod{member})
			running := berth.Reservation{Request: berth.Request{ID: "other", Labels: map[string]string{}}, Placements: []berth.Placement{{Candidate: "a1", Count: 1}}}
			n.Mark(other, running.Request.Labels)
			require.NoError(t, e.Restore(running))
			r := berth.Request{ID: "gang", Count: c.count, Demand: objects.Footprint(member), Labels: map[string]string{}, Spec: map[string]json.RawMessage{}}
			n.Mark(member, r.Labels)
			require.NoError(t, n.AddLimits(member, r.Spec))

			d, err := e.Schedule(t.Context(), r)
			require.NoError(t, err, name)
			byZone := map[string]int{}
			for _, p := range d.Placements {
				byZone[p.Candidate[:1]] += p.Count
			}
			if c.want == "no" {
				assert.Equal(t, berth.StatusUnschedulable, d.Status, name)
			} else {
				assert.Equal(t, c.want, fmt.Sprint(byZone), "%s: %s", name, d.Reason)
			}
		}
	}
}

func TestATermIsForgottenWithItsLastHolder(t *testing.T) {
	repelling := read[corev1.Pod](t, `spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {}, topologyKey: zone}]}}}`)
	var n rules.Neighbours
	limits := func() []string {
		spec := map[string]json.RawMessage{}
		require.NoError(t, n.AddLimits(new(corev1.Pod), spec))
		return slices.Collect(maps.Keys(spec))
	}
	n.Set("a", []*corev1.Pod{repelling})
	assert.True(t, n.TakeAffected()(new(corev1.Pod)))
	n.Set("a", []*corev1.Pod{repelling})
	n.Set("b", []*corev1.Pod{repelling})
	assert.Nil(t, n.TakeAffected())
	n.Set("a", nil)
	assert.Len(t, limits(), 1)
	n.Set("b", nil)
	assert.Empty(t, limits())
}

func TestOneNamespaceCannotUseUpTheLabelsOfAnother(t *testing.T) {
	var terms []string
	for i := range 2000 {
		terms = append(terms, fmt.Sprintf(`{namespaceSelector: {}, topologyKey: zone, labelSelector: {matchExpressions: [{key: k%d, operator: DoesNotExist}]}}`, i))
	}
	greedy := read[corev1.Pod](t, `{metadata: {namespace: a}, spec: {schedulingGates: [{name: berth.io/gang}],
		affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [`+strings.Join(terms, ", ")+`]}}}}`)
	var n rules.Neighbours
	n.Set("greedy", []*corev1.Pod{greedy})
	marks := map[string]string{}
	n.Mark(read[corev1.Pod](t, `metadata: {namespace: b}`), marks)
	assert.Len(t, marks, 8)
	assert.ErrorContains(t, n.AddLimits(greedy, map[string]json.RawMessage{}), "8 such terms in one namespace")
}
