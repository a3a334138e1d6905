package mirror_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/sdk"
)

// hooked is a stateful filter that passes everything, and runs a test's function in each call.
type hooked struct{ during *func(hook abi.Hook) }

func (h *hooked) run(hook abi.Hook) error {
	if *h.during != nil {
		(*h.during)(hook)
	}
	return nil
}

func (h *hooked) Filter(*sdk.Batch, *sdk.Verdicts) error { return h.run(abi.HookFilter) }
func (h *hooked) Placed(*sdk.Batch) error                { return h.run(abi.HookPlaced) }
func (h *hooked) Released(*sdk.Batch, sdk.Cause) error   { return h.run(abi.HookReleased) }

// A cluster has the one node "a", with 8 processors.
type cluster struct {
	*mirror.Mirror
	t         *testing.T
	scheduler *berth.Scheduler
	during    func(hook abi.Hook)
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t}
	plugin := sdk.Define(sdk.Manifest{Name: "hooked", Class: abi.Stateful}, func() *hooked { return &hooked{&c.during} })
	s, err := berth.New(t.Context(), berth.Config{Profiles: map[string]berth.Profile{"default": {Filters: []berth.Entry{{Native: &plugin}}}}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	c.scheduler, c.Mirror = s, mirror.New(s, mirror.Profiles{}, hclog.NewNullLogger())
	c.PutNode(nodeOf("a"))
	return c
}

func nodeOf(name string) *corev1.Node {
	room := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8"), corev1.ResourcePods: resource.MustParse("110")}
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Allocatable: room}}
}

func podOf(name string, cpu int64, node string) *corev1.Pod {
	requests := corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(cpu, resource.DecimalSI)}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}},
	}
}

// seatedOnA returns the one pod of a gang. It is a hold until it has a node.
func seatedOnA(cpu int64, node string) *corev1.Pod {
	p := podOf("member", cpu, node)
	plan := objects.Plan{Size: 1, Seats: map[types.UID]objects.Seat{p.UID: {Node: "a"}}}
	p.Labels, p.Annotations = map[string]string{objects.GroupLabel: "g"}, map[string]string{objects.PlanAnnotation: plan.Annotation()}
	return p
}

func (c *cluster) rejection(p *corev1.Pod, victims ...types.UID) string {
	r, err := objects.Request(p, "default")
	assert.NoError(c.t, err)
	outcomes, err := c.Judge(c.t.Context(), p, r, []string{"a"}, victims...)
	assert.NoError(c.t, err)
	return outcomes[0].Rejection
}

func TestAskingAboutVictimsChangesNothingAndTellsNoPlugin(t *testing.T) {
	c := newCluster(t)
	c.PutPod(podOf("victim", 8, "a"))
	before := c.scheduler.Snapshot()
	var calls []abi.Hook
	c.during = func(hook abi.Hook) { calls = append(calls, hook) }

	assert.Empty(t, c.rejection(podOf("urgent", 8, ""), "victim"))
	assert.Equal(t, "insufficient cpu", c.rejection(podOf("urgent", 8, "")))
	assert.Equal(t, []abi.Hook{abi.HookFilter}, calls)
	assert.Equal(t, before, c.scheduler.Snapshot())
}

func TestTheMirrorGoesOnWhileAPluginRuns(t *testing.T) {
	c := newCluster(t)
	c.during = func(hook abi.Hook) { // under the mirror's lock, either call would never return
		if hook == abi.HookFilter {
			c.PutNode(nodeOf("added"))
		} else {
			assert.NotNil(t, c.Pod("bound"))
		}
	}
	c.PutPod(podOf("bound", 1, "a"))
	assert.Empty(t, c.rejection(podOf("new", 1, "")))
	assert.Len(t, c.Changes(nil).Nodes, 2)
}

func TestPromisedRoomIsKeptFromPodsThatDoNotComeFirst(t *testing.T) {
	c := newCluster(t)
	c.PutPod(podOf("in the way", 4, "a"))
	waiting := podOf("waiting", 6, "")
	promise := objects.Plan{Size: 1, Seats: map[types.UID]objects.Seat{waiting.UID: {Node: "a"}}}
	waiting.Annotations, waiting.Spec.SchedulingGates = map[string]string{objects.PromiseAnnotation: promise.Annotation()}, []corev1.PodSchedulingGate{{Name: objects.Gate}}
	c.PutPod(waiting)
	small, urgent := podOf("small", 2, ""), podOf("urgent", 2, "")
	urgent.Spec.Priority = new(int32(1))
	assert.Equal(t, "its room is promised to a gang that waits", c.rejection(small))
	assert.Empty(t, c.rejection(urgent))

	c.RemovePod(podOf("in the way", 4, "a"))
	assert.Empty(t, c.rejection(small), "it fits beside the gang")
	assert.NotEmpty(t, c.rejection(podOf("large", 3, "")))
	c.RemovePod(waiting)
	assert.Empty(t, c.rejection(podOf("large", 3, "")))
}

func TestAHoldThatBecomesABoundPodIsNeverSeenAsFreeRoom(t *testing.T) {
	c := newCluster(t)
	c.PutPod(seatedOnA(8, ""))
	var done atomic.Bool
	var changing sync.WaitGroup
	changing.Go(func() {
		for range 2000 {
			c.PutPod(seatedOnA(8, "a"))
			c.PutPod(seatedOnA(8, ""))
		}
		done.Store(true)
	})
	for !done.Load() && !t.Failed() {
		assert.NotEmpty(t, c.rejection(podOf("intruder", 1, "")))
	}
	changing.Wait()
}

func TestAPodThatMayLandBesideAHoldCountsOnceUntilItEnds(t *testing.T) {
	c := newCluster(t)
	c.PutPod(seatedOnA(2, ""))
	first := podOf("first", 3, "")
	c.PutPod(first)
	c.Expect(first, []string{"a"})
	assert.Empty(t, c.rejection(first), "it does not stand in its own way")
	assert.Equal(t, "its room is held for a gang", c.rejection(podOf("next", 4, "")))

	c.PutPod(podOf("first", 3, "a"))
	assert.Empty(t, c.rejection(podOf("next", 3, "")))

	ended := podOf("first", 3, "a")
	ended.Status.Phase = corev1.PodSucceeded
	c.PutPod(ended)
	assert.Empty(t, c.rejection(podOf("next", 6, "")))
}

func TestAPodWithTooManyLabelsAndResourcesStillTakesItsRoom(t *testing.T) {
	c := newCluster(t)
	odd := podOf("odd", 8, "a")
	odd.Labels = map[string]string{}
	for i := range 2000 {
		odd.Labels[fmt.Sprint("label", i)] = ""
		odd.Spec.Containers[0].Resources.Requests[corev1.ResourceName(fmt.Sprint("example.com/r", i))] = resource.MustParse("1")
	}
	c.PutPod(odd)
	assert.Equal(t, "insufficient cpu", c.rejection(podOf("next", 1, "")))
	c.RemovePod(odd)
	assert.Empty(t, c.rejection(podOf("next", 8, "")))
}
