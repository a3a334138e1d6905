package objects_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/berth-scheduler/berth/internal/kube/objects"
)

func read[T any](t *testing.T, text string) *T {
	value := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), value))
	return value
}

func assertJSON[T any](t *testing.T, want string, got T) {
	t.Helper()
	text, err := json.Marshal(got)
	require.NoError(t, err)
	assert.JSONEq(t, want, string(text))
}

func TestANodeBecomesACandidate(t *testing.T) {
	c, err := objects.Candidate(objects.TrimNode(read[corev1.Node](t, `{
		metadata: {name: one, labels: {zone: a}, annotations: {berth.io/metric.price: " 0.5", berth.io/metric.heat: "NaN", other: "1"}},
		spec: {unschedulable: true, taints: [{key: pool, value: gpu, effect: NoSchedule}]},
		status: {capacity: {cpu: "8"}, allocatable: {cpu: 7500m, hugepages-1Gi: "0", vast: 100Pi}}}`)))
	assert.EqualError(t, err, `the annotation berth.io/metric.heat is "NaN"; want a number`)
	assertJSON(t, `{"id": "one", "labels": {"zone": "a"}, "capacity": {"cpu": 7.5, "vast": 9007199254740992}, "metrics": {"price": 0.5},
		"sets": {"taints": ["pool=gpu:NoSchedule"]}, "cordoned": true}`, c)
}

func TestAPodTakesItsEffectiveRequestAlsoOnceTrimmed(t *testing.T) {
	const main = `containers: [{name: a, resources: {requests: {cpu: "1"}}}, {name: b, resources: {requests: {cpu: "1"}}}]`
	for pod, cpu := range map[string]float64{
		`spec: {` + main + `}`:                                                                               2,
		`spec: {` + main + `, overhead: {cpu: 250m}}`:                                                        2.25,
		`spec: {` + main + `, resources: {requests: {cpu: "6"}}}`:                                            6,
		`spec: {` + main + `, initContainers: [{resources: {requests: {cpu: "3"}}}]}`:                        3,
		`spec: {` + main + `, initContainers: [{restartPolicy: Always, resources: {requests: {cpu: "3"}}}]}`: 5,
		`spec: {` + main + `, initContainers: [{restartPolicy: Always, resources: {requests: {cpu: "3"}}}, {resources: {requests: {cpu: "4"}}}]}`: 7,
		`{spec: {` + main + `}, status: {containerStatuses: [{name: a, allocatedResources: {cpu: "1"}, resources: {requests: {cpu: "4"}}}]}}`:     5,
	} {
		whole := read[corev1.Pod](t, pod)
		assert.Equal(t, cpu, objects.Demand(whole)["cpu"].Float(), pod)
		assert.Equal(t, objects.Footprint(whole), objects.Footprint(objects.TrimPod(whole)), pod)
	}
}

func TestAPodThatIsBeingResizedTakesTheLargestOfEachContainer(t *testing.T) {
	const spec = `spec: {containers: [{name: a, resources: {requests: {cpu: "3"}}}, {name: b, resources: {requests: {cpu: "1"}}}]}`
	for name, c := range map[string]struct {
		status string
		cpu    float64
	}{
		"growth counts before it is granted":            {`containerStatuses: [{name: a, allocatedResources: {cpu: "1"}}]`, 4},
		"what is allocated counts until it is returned": {`containerStatuses: [{name: a, allocatedResources: {cpu: "5"}}]`, 6},
		"a move between containers counts in both":      {`containerStatuses: [{name: a, resources: {requests: {cpu: "1"}}}, {name: b, resources: {requests: {cpu: "3"}}}]`, 6},
		"an infeasible resize doesn't count": {`conditions: [{type: PodResizePending, reason: Infeasible}],
			containerStatuses: [{name: a, allocatedResources: {cpu: "1"}}, {name: b, allocatedResources: {cpu: "1"}}]`, 2},
	} {
		pod := read[corev1.Pod](t, `{`+spec+`, status: {`+c.status+`}}`)
		assert.Equal(t, c.cpu, objects.Demand(objects.TrimPod(pod))["cpu"].Float(), name)
	}
}

func TestTolerationsCompareNumbers(t *testing.T) {
	taint := &corev1.Taint{Key: "tier", Value: "10", Effect: corev1.TaintEffectNoSchedule}
	for toleration, want := range map[string]bool{
		`{key: tier, value: "10"}`:                                 true,
		`{key: tier, operator: Gt, value: "9"}`:                    true,
		`{key: tier, operator: Gt, value: "10"}`:                   false,
		`{key: tier, operator: Lt, value: "11"}`:                   true,
		`{key: tier, operator: Lt, value: "10"}`:                   false,
		`{key: tier, operator: Gt, value: "09"}`:                   false,
		`{key: other, operator: Gt, value: "9"}`:                   false,
		`{key: tier, operator: Gt, value: "9", effect: NoExecute}`: false,
	} {
		assert.Equal(t, want, objects.Tolerates(*read[[]corev1.Toleration](t, "["+toleration+"]"), taint), toleration)
	}
}

func TestAPodBecomesARequest(t *testing.T) {
	r, err := objects.Request(read[corev1.Pod](t, `{
		metadata: {namespace: ns, name: p, labels: {app: web}, annotations: {berth.io/profile: cheap, berth.io/spec: '{"spread": {"by": "app"}}'}},
		spec: {nodeSelector: {disk: ssd}, tolerations: [{key: pool, operator: Exists}], affinity: {nodeAffinity: {
			requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]},
			preferredDuringSchedulingIgnoredDuringExecution: [{weight: 5, preference: {matchExpressions: [{key: new, operator: Exists}]}}]}}}}`), "default")
	require.NoError(t, err)
	assertJSON(t, `{"id": "ns/p", "profile": "cheap", "labels": {"app": "web", "berth.io/namespace": "ns"}, "spec": {
		"spread": {"by": "app"}, "selector": {"disk": "ssd"}, "tolerations": [{"key": "pool", "operator": "Exists"}],
		"affinity": {"required": [[{"key": "zone", "operator": "In", "values": ["a"]}]], "preferred": [{"weight": 5, "term": [{"key": "new", "operator": "Exists"}]}]}}}`, r)
}

func TestABadAnnotationIsNamed(t *testing.T) {
	for annotation, want := range map[string]string{
		`berth.io/spec: "[1]"`:               "berth.io/spec: found a list; want an object",
		`berth.io/spec: '{"selector": {}}'`:  "has the key selector, which the pod already gives",
		`berth.io/topology: '{"levl": "x"}'`: `unknown field "levl"`,
		`berth.io/group: g`:                  "want it as a label",
		`berth.io/group-size: "2049"`:        "from 1 to 2048",
		`berth.io/group-size: "2", berth.io/plan: '{"version": 3, "size": 2}'`: "from a newer Berth",
		`berth.io/group-size: "2", berth.io/estimate: 2d`:                      `berth.io/estimate is "2d"; want a time`,
		`berth.io/queue: q`: "want it as a label",
	} {
		_, err := objects.ReadMember(read[corev1.Pod](t, `{metadata: {labels: {berth.io/group: g}, annotations: {`+annotation+`}}, spec: {nodeSelector: {a: b}, schedulingGates: [{name: berth.io/gang}]}}`), "gang")
		assert.ErrorContains(t, err, want)
	}
	_, err := objects.Request(read[corev1.Pod](t, `metadata: {name: p, annotations: {berth.io/group-size: "2"}}`), "default")
	assert.ErrorContains(t, err, "add the gate")
}

func TestAVersion1PlanIsReadByThePodsThatItSeats(t *testing.T) {
	const stored = `{"version":1,"size":2,"seats":{"u0":{"node":"a","slot":0},"u1":{"node":"b","slot":1}}}`
	pod := read[corev1.Pod](t, `metadata: {uid: u0, annotations: {berth.io/plan: '`+stored+`'}}`)
	plan, err := objects.ReadPlan(pod)
	require.NoError(t, err)
	assert.Equal(t, objects.Plan{Size: 2, Seats: map[types.UID]objects.Seat{"u0": {Node: "a"}, "u1": {Node: "b", Slot: 1}}}, plan)
	assert.JSONEq(t, stored, plan.Annotation())

	pod.UID = "a-copy"
	plan, err = objects.ReadPlan(pod)
	require.NoError(t, err)
	assert.Empty(t, plan.Seats)
}

func TestTheLargestPlanFitsInAnAnnotation(t *testing.T) {
	plan := objects.Plan{Size: objects.MaxGroupSize, Seats: map[types.UID]objects.Seat{}, Gang: "b", Started: time.Unix(1e9, 0).UTC()}
	random, pod := rand.New(rand.NewPCG(1, 1)), new(corev1.Pod)
	for slot := range plan.Size {
		pod.UID = types.UID(fmt.Sprintf("%016x-%016x", random.Uint64(), random.Uint64()))
		plan.Seats[pod.UID] = objects.Seat{Node: fmt.Sprintf("%016x.%s", random.Uint64(), strings.Repeat("long.", 47)), Slot: slot}
	}
	pod.Annotations = map[string]string{objects.PlanAnnotation: plan.Annotation()}
	assert.Less(t, len(plan.Annotation()), 128<<10)
	back, err := objects.ReadPlan(pod)
	require.NoError(t, err)
	assert.Equal(t, plan, back)
}

func TestAnIgnoredResourceIsNotDemanded(t *testing.T) {
	pod := read[corev1.Pod](t, `{spec: {containers: [{name: a, resources: {requests: {cpu: "1", nvidia.com/gpumem: "3000"}}}]},
		status: {containerStatuses: [{name: a, allocatedResources: {nvidia.com/gpumem: "3000"}}]}}`)
	objects.Ignore(pod, []string{"nvidia.com/gpumem"})
	assertJSON(t, `{"cpu": 1}`, objects.Demand(pod))
}
