//go:build kubernetes

package e2e_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/engine"
)

const inOneRack = `{"mode": "required", "level": "example.com/rack"}`

func cpus(n int) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(int64(n), resource.DecimalSI)}
}

// node takes its block and rack from a name such as "b1-r2-h3".
func node(name string, cpu int) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
	if path := strings.Split(name, "-"); len(path) == 3 {
		n.Labels["example.com/block"], n.Labels["example.com/rack"] = path[0], path[1]
	}
	n.Status.Allocatable = cpus(cpu)
	n.Status.Allocatable[corev1.ResourceMemory], n.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("256Gi"), resource.MustParse("110")
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	return n
}

func nodes(cpu int, names ...string) (all []*corev1.Node) {
	for _, name := range names {
		all = append(all, node(name, cpu))
	}
	return all
}

func pod(name string, cpu int, annotations ...string) *corev1.Pod {
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{}, Annotations: map[string]string{}},
		Spec: corev1.PodSpec{
			SchedulerName: "berth", TerminationGracePeriodSeconds: new(int64(0)),
			Containers: []corev1.Container{{Name: "main", Image: "none", Resources: corev1.ResourceRequirements{Requests: cpus(cpu)}}},
		},
	}
	for i := 0; i < len(annotations); i += 2 {
		p.Annotations[annotations[i]] = annotations[i+1]
	}
	return p
}

func with[T any](value *T, edit func(*T)) *T {
	edit(value)
	return value
}

func boundTo(node string, p *corev1.Pod) *corev1.Pod {
	p.Spec.NodeName = node
	return p
}

// gang gives the pods NAME-0, NAME-1 and so on.
func gang(name string, size, cpu int, topology string, edits ...func(*corev1.Pod)) (pods []*corev1.Pod) {
	for i := range size {
		p := pod(fmt.Sprint(name, "-", i), cpu, "berth.io/group-size", fmt.Sprint(size))
		p.Labels["berth.io/group"], p.Spec.SchedulingGates = name, []corev1.PodSchedulingGate{{Name: "berth.io/gang"}}
		if topology != "" {
			p.Annotations["berth.io/topology"] = topology
		}
		for _, edit := range edits {
			edit(p)
		}
		pods = append(pods, p)
	}
	return pods
}

func createAll[T any](p *plane, objects []*T, create func(*T) (*T, error)) {
	p.t.Helper()
	var writes errgroup.Group
	writes.SetLimit(1 + len(objects)/500) // a few are made in order
	for _, object := range objects {
		writes.Go(func() error {
			created, err := create(object)
			*object = *created
			return err
		})
	}
	require.NoError(p.t, writes.Wait())
}

func (p *plane) addNodes(all ...*corev1.Node) {
	createAll(p, all, func(n *corev1.Node) (*corev1.Node, error) {
		return p.CoreV1().Nodes().Create(p.t.Context(), n, metav1.CreateOptions{})
	})
}

func (p *plane) addPods(all ...*corev1.Pod) {
	p.t.Helper()
	createAll(p, all, func(pod *corev1.Pod) (*corev1.Pod, error) {
		return p.CoreV1().Pods(pod.Namespace).Create(p.t.Context(), pod, metav1.CreateOptions{})
	})
}

// addPriorityClass takes flags for kubectl. The API server admits pods by a cache, so this returns only once that has the class.
func (p *plane) addPriorityClass(name string, flags ...string) {
	p.t.Helper()
	p.exec("", "kubectl", append([]string{"create", "priorityclass", name}, flags...)...)
	probe := with(pod("probe", 0), func(p *corev1.Pod) { p.Spec.PriorityClassName = name })
	p.eventually(func() bool {
		_, err := p.CoreV1().Pods(probe.Namespace).Create(p.t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err == nil
	}, "pods may have the priority class "+name)
}

// pods lists those whose names start with a prefix.
func (p *plane) pods(prefix string) []corev1.Pod {
	list, err := p.CoreV1().Pods(metav1.NamespaceAll).List(p.t.Context(), metav1.ListOptions{})
	assert.NoError(p.t, err)
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return !strings.HasPrefix(pod.Name, prefix) || pod.DeletionTimestamp != nil })
}

func (p *plane) deletePods(prefix string) {
	for _, pod := range p.pods(prefix) {
		require.NoError(p.t, p.CoreV1().Pods(pod.Namespace).Delete(p.t.Context(), pod.Name, metav1.DeleteOptions{}))
	}
}

// nodesOf lists the nodes of the bound pods, in the order of the pods' names.
func (p *plane) nodesOf(prefix string) (names []string) {
	for _, pod := range p.pods(prefix) {
		if pod.Spec.NodeName != "" {
			names = append(names, pod.Spec.NodeName)
		}
	}
	return names
}

func (p *plane) awaitBound(prefix string, count int) []string {
	p.t.Helper()
	p.eventually(func() bool { return len(p.nodesOf(prefix)) == count }, prefix+" is bound")
	return p.nodesOf(prefix)
}

func (p *plane) gated(prefix string) (count int) {
	for _, pod := range p.pods(prefix) {
		count += len(pod.Spec.SchedulingGates)
	}
	return count
}

func (p *plane) awaitEvent(object, reason, text string) {
	p.t.Helper()
	require.EventuallyWithT(p.t, func(c *assert.CollectT) {
		list, err := p.CoreV1().Events(metav1.NamespaceAll).List(p.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + object})
		require.NoError(c, err)
		var all []string
		for _, e := range list.Items {
			if all = append(all, e.Reason+": "+e.Message); e.Reason == reason && strings.Contains(e.Message, text) {
				return
			}
		}
		c.Errorf("%s has no %s with %q among %q", object, reason, text, all)
	}, 30e9, 20e6)
}

// taken gives what a replica has on a node, in whole processors.
func taken(d *daemon, node string) (used, held float64) {
	a := d.try("GET /v1/candidates/"+node, "")
	if a.status != 200 {
		return -1, -1
	}
	state := parse[engine.CandidateState](d.t, a.body)
	return state.Used["cpu"].Float(), state.Reserved["cpu"].Float()
}

func (p *plane) awaitTaken(d *daemon, node string, used, held float64) {
	p.t.Helper()
	p.eventually(func() bool {
		u, h := taken(d, node)
		return u == used && h == held
	}, fmt.Sprintf("%s has %v used and %v held", node, used, held))
}

// setPhase reports as a kubelet would.
func (p *plane) setPhase(prefix string, phase corev1.PodPhase) {
	pod := p.pods(prefix)[0]
	pod.Status.Phase, pod.Status.Conditions = phase, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	_, err := p.CoreV1().Pods(pod.Namespace).UpdateStatus(p.t.Context(), &pod, metav1.UpdateOptions{})
	require.NoError(p.t, err)
}
