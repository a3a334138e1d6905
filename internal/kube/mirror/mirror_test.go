package mirror_test

import (
	"fmt"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// Each pod asks for its own power of two, so a sum tells which pods are in it.
func member(i int) *corev1.Pod {
	requests := corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(1<<i, resource.DecimalSI)}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i), UID: types.UID(fmt.Sprint(i)), Labels: map[string]string{objects.GroupLabel: "g"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}},
	}
}

func TestEachPodCountsOnceWhateverTheOrderOfEvents(t *testing.T) {
	const size = 4
	names := []string{"a", "b"}
	whole := objects.Plan{Size: size, Seats: map[types.UID]objects.Seat{}}
	for i := range size {
		whole.Seats[member(i).UID] = objects.Seat{Node: names[i%2], Slot: i}
	}
	plugintest.Check(t, func(t *rapid.T) {
		s, err := berth.New(t.Context(), berth.Config{})
		require.NoError(t, err)
		defer s.Close()
		m, nodes, pods := mirror.New(s, mirror.Profiles{}, hclog.NewNullLogger()), map[string]bool{}, [size]*corev1.Pod{}
		t.Repeat(map[string]func(*rapid.T){
			"a node comes or goes": func(t *rapid.T) {
				node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: rapid.SampledFrom(names).Draw(t, "node")}}
				if nodes[node.Name] = !nodes[node.Name]; nodes[node.Name] {
					m.PutNode(node)
				} else {
					m.RemoveNode(node)
				}
			},
			"a pod goes": func(t *rapid.T) {
				i := rapid.IntRange(0, size-1).Draw(t, "pod")
				m.RemovePod(member(i))
				pods[i] = nil
			},
			"a pod changes": func(t *rapid.T) {
				i := rapid.IntRange(0, size-1).Draw(t, "pod")
				pod, plan := member(i), whole
				if i > 0 {
					plan.Seats = map[types.UID]objects.Seat{pod.UID: whole.Seats[pod.UID]}
				}
				if rapid.Bool().Draw(t, "planned") {
					pod.Annotations = map[string]string{objects.PlanAnnotation: plan.Annotation()}
				}
				pod.Spec.NodeName = rapid.SampledFrom([]string{"", "", "a", "b"}).Draw(t, "bound")
				pod.Status.Phase = rapid.SampledFrom([]corev1.PodPhase{corev1.PodPending, corev1.PodPending, corev1.PodFailed}).Draw(t, "phase")
				pods[i] = pod
				m.PutPod(pod)
			},
			"": func(t *rapid.T) {
				used, held := map[string]float64{}, map[string]float64{}
				for i, pod := range pods {
					switch {
					case pod == nil || objects.Ended(pod):
					case pod.Spec.NodeName != "":
						used[pod.Spec.NodeName] += float64(int(1) << i)
					case pod.Annotations != nil || pods[0] != nil && pods[0].Annotations != nil:
						held[names[i%2]] += float64(int(1) << i)
					}
				}
				for name, present := range nodes {
					c, err := s.Candidate(name)
					if require.Equal(t, present, err == nil); present {
						require.Equal(t, [2]float64{used[name], held[name]}, [2]float64{c.Used["cpu"].Float(), c.Reserved["cpu"].Float()}, name)
					}
				}
			},
		})
	})
}
