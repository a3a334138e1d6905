//go:build kubernetes

package e2e_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/testkit/loopback"
)

func TestKubernetesJobLandsAsPlannedAndAReplacementRejoinsIt(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	// Only b2's r1 holds two slices of four. b1's r1 has the same name, and the tighter hosts.
	p.addNodes(slices.Concat(nodes(3, "b1-r1-h1", "b1-r1-h2", "b1-r1-h3"), nodes(4, "b1-r1-h4", "b1-r2-h1"), nodes(5, "b2-r1-h1", "b2-r1-h2"), nodes(6, "b2-r1-h3"))...)
	d := p.startBerth(replica{})
	p.startScheduler()
	p.startJobController()
	p.exec("", "kubectl", "apply", "-f", filepath.Join(manifests, "job.yaml"))
	first, second := slices.Repeat([]string{"b2-r1-h1"}, 4), slices.Repeat([]string{"b2-r1-h2"}, 4)
	require.Equal(t, slices.Concat(first, second), p.awaitBound("train", 8))
	pods := p.pods("train")
	plan, err := objects.ReadPlan(&pods[0])
	require.NoError(t, err)
	for i, pod := range pods {
		assert.Equal(t, objects.Seat{Node: pod.Spec.NodeName, Slot: i}, plan.Seats[pod.UID])
		terms := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
		assert.Equal(t, []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: "In", Values: []string{pod.Spec.NodeName}}}, terms[0].MatchFields)
	}
	p.awaitTaken(d, "b2-r1-h1", 4, 0)
	p.awaitEvent("train", "GroupPlaced", "train")

	t.Log("the pod with the whole plan is replaced, after a restart")
	require.Zero(t, d.stop(syscall.SIGTERM))
	p.startBerth(replica{})
	p.setPhase("train-0", corev1.PodFailed)
	p.deletePods("train-0")
	assert.Equal(t, slices.Concat(first, second), p.awaitBound("train", 8))
}

func TestKubernetesReplacesAWholeSliceWithinTheRack(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	p.addNodes(slices.Concat(nodes(2, "b1-r1-h1"), nodes(2, "b2-r1-h1", "b2-r1-h2"), nodes(1, "b2-r1-h3", "b2-r1-h4"), nodes(3, "b2-r1-h5"))...)
	p.startBerth(replica{settings: "bind_timeout = '8s'"})
	p.startSchedulerAndWait()
	pairs := func() []*corev1.Pod {
		return gang("pairs", 4, 1, `{"mode": "required", "level": "example.com/rack", "slice_level": "kubernetes.io/hostname", "slice_size": 2}`)
	}
	p.addPods(pairs()...)
	require.Equal(t, []string{"b2-r1-h1", "b2-r1-h1", "b2-r1-h2", "b2-r1-h2"}, p.awaitBound("pairs", 4))
	lose := func(node string) {
		require.NoError(t, p.CoreV1().Nodes().Delete(t.Context(), node, metav1.DeleteOptions{}))
		p.deletePods("pairs-2")
		p.deletePods("pairs-3")
		p.addPods(pairs()[2:]...)
	}
	lose("b2-r1-h2")
	assert.Equal(t, []string{"b2-r1-h1", "b2-r1-h1", "b2-r1-h5", "b2-r1-h5"}, p.awaitBound("pairs", 4))

	t.Log("with no room left in its rack, the group is evicted rather than left half running")
	lose("b2-r1-h5")
	p.awaitEvent("pairs-2", "GroupDoesNotFit", "a replacement in its example.com/rack: no kubernetes.io/hostname holds 2 members; the largest, b2/r1/b2-r1-h3, holds 1")
	p.awaitEvent("pairs-0", "GroupEvicted", "was not bound within 8s")
	assert.Empty(t, p.nodesOf("pairs"))
}

func TestKubernetesGangsRunWholeByPriorityAndThenAge(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	p.addNodes(nodes(3, "b1-r1-h1", "b1-r1-h2")...)
	p.addPriorityClass("high", "--value=1000")
	d := p.startBerth(replica{})
	p.startScheduler()
	one, other := gang("one", 4, 1, inOneRack), gang("other", 4, 1, inOneRack)
	p.addPods(slices.Concat(one[:3], other[:3])...)
	p.awaitEvent("one-0", "GroupIncomplete", "3 of its 4")
	p.addPods(one[3], other[3])
	p.awaitBound("one", 4)
	p.awaitEvent("other-0", "GroupDoesNotFit", "no example.com/rack holds 4 members; the largest, b1/r1, holds 2")
	p.addPods(slices.Concat(gang("later", 4, 1, inOneRack), gang("urgent", 4, 1, inOneRack, func(p *corev1.Pod) { p.Spec.PriorityClassName = "high" }))...)
	d.eventually(func() bool { return d.metric("berth_kubernetes_groups_waiting") == 3 })

	turns := []string{"one", "urgent", "other", "later"}
	for i, running := range turns[:3] {
		for _, waiting := range turns[i+1:] {
			require.Equal(t, 4, p.gated(waiting), "%s while %s runs", waiting, running)
		}
		p.deletePods(running)
		p.awaitBound(turns[i+1], 4)
	}
}

func TestKubernetesHoldsAreHonouredAndATheftEvictsTheGroup(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	p.addNodes(node("b1-r1-h1", 8), node("b1-r1-h2", 4))
	d := p.startBerth(replica{})
	scheduler := p.startScheduler("resourceName: berth-scheduler", "leaderElect: false")
	// No scheduler binds these, so their holds last.
	p.addPods(gang("slow", 3, 4, inOneRack, func(p *corev1.Pod) { p.Spec.SchedulerName = "absent" })...)
	p.eventually(func() bool { return p.gated("slow") == 0 }, "the gang is pinned")
	p.awaitTaken(d, "b1-r1-h1", 0, 8)
	p.deletePods("slow-1")
	p.awaitTaken(d, "b1-r1-h1", 0, 4)
	scheduler.stop(syscall.SIGTERM)
	for i := range 12 {
		p.addPods(pod(fmt.Sprintf("burst-%02d", i), 1))
	}
	scheduler = p.startScheduler("resourceName: berth-scheduler", "leaderElect: false")
	p.awaitTaken(d, "b1-r1-h1", 4, 4)
	for _, pod := range p.pods("burst") {
		if pod.Spec.NodeName == "" {
			p.awaitEvent(pod.Name, "FailedScheduling", "held for a gang")
		}
	}
	assert.Equal(t, slices.Repeat([]string{"b1-r1-h1"}, 4), p.nodesOf("burst"))
	p.deletePods("slow")
	p.awaitBound("burst", 12)
	p.deletePods("burst")

	t.Log("a pod takes a held node behind Berth's back")
	scheduler.stop(syscall.SIGTERM)
	d.stop(syscall.SIGTERM)
	d = p.startBerth(replica{settings: "bind_timeout = '8s'"})
	p.addPods(gang("robbed", 3, 4, inOneRack)...)
	p.eventually(func() bool { return p.gated("robbed") == 0 }, "the gang is pinned")
	// One member is already running when the thief comes.
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "robbed-0"}, Target: corev1.ObjectReference{Name: "b1-r1-h1"}}
	require.NoError(t, p.CoreV1().Pods("default").Bind(t.Context(), binding, metav1.CreateOptions{}))
	p.addPods(boundTo("b1-r1-h2", pod("thief", 1)))
	p.awaitTaken(d, "b1-r1-h1", 4, 4)
	p.startScheduler("resourceName: berth-scheduler", "leaderElect: false")
	p.awaitEvent("robbed-1", "FailedScheduling", "the gang cannot start whole")
	p.awaitEvent("robbed-0", "GroupEvicted", "the room held on b1-r1-h2 has been taken")
	assert.Empty(t, p.pods("robbed"))
	assert.Len(t, p.pods("thief"), 1)
	p.awaitTaken(d, "b1-r1-h1", 0, 0)
}

func TestKubernetesAnotherReplicaFinishesTheKilledLeadersGroup(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	hosts := []string{"b1-r1-h1", "b1-r1-h2", "b1-r1-h3", "b1-r1-h4"}
	p.addNodes(nodes(4, hosts...)...)
	leader := p.startBerth(replica{extender: loopback.FreeAddress(t), settings: "qps = 2\nlease_duration = '4s'"})
	leader.eventually(func() bool { return leader.metric("berth_kubernetes_leading") == 1 })
	follower := p.startBerth(replica{settings: "lease_duration = '4s'"})
	p.startScheduler()
	p.addPods(gang("big", 14, 1, inOneRack)...)
	p.eventually(func() bool { return len(p.nodesOf("big")) >= 2 }, "the group has begun")
	require.Zero(t, follower.metric("berth_kubernetes_leading"))
	leader.stop(syscall.SIGKILL)
	require.Positive(t, p.gated("big"))
	plan, err := objects.ReadPlan(&p.pods("big-0")[0])
	require.NoError(t, err)

	// Rivals for the held room arrive while nobody leads.
	p.addPods(append(gang("rival", 4, 1, inOneRack), pod("plain-0", 1), pod("plain-1", 1), pod("plain-2", 1))...)
	p.awaitBound("big", 14)
	p.awaitBound("plain", 2)
	p.awaitEvent("rival-0", "GroupDoesNotFit", "")
	for _, pod := range p.pods("big") {
		assert.Equal(t, plan.Seats[pod.UID].Node, pod.Spec.NodeName)
	}
	for _, host := range hosts {
		p.awaitTaken(follower, host, 4, 0)
	}
	assert.Equal(t, 4, p.gated("rival"))
}

func TestKubernetesNeverPinsWhatKubeSchedulerWouldRefuse(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	// Each would be the tighter fit, and the profile has no filter.
	for name, edit := range map[string]func(*corev1.Node){
		"b1-r1-unready":  func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionUnknown },
		"b1-r1-cordoned": func(n *corev1.Node) { n.Spec.Unschedulable = true },
		"b1-r1-tainted": func(n *corev1.Node) {
			n.Spec.Taints = []corev1.Taint{{Key: "other", Effect: corev1.TaintEffectNoExecute}}
		},
		"b1-r1-crowded":  func(n *corev1.Node) { n.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("0") },
		"b1-r1-spinning": func(n *corev1.Node) { n.Labels["disk"] = "hdd" },
		"b1-r1-shunned":  func(*corev1.Node) {},
	} {
		p.addNodes(with(with(node(name, 2), func(n *corev1.Node) { n.Labels["disk"] = "ssd" }), edit))
	}
	p.exec(volumes, "kubectl", "apply", "-f", "-")
	d := p.startBerth(replica{})
	p.startScheduler()
	claiming := func(name string) func(*corev1.Pod) {
		return func(p *corev1.Pod) {
			p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}}
		}
	}
	p.addPods(gang("choosy", 2, 1, "", claiming("shared"), func(p *corev1.Pod) {
		p.Spec.NodeSelector, p.Spec.Tolerations = map[string]string{"disk": "ssd"}, []corev1.Toleration{{Key: "pool", Operator: corev1.TolerationOpExists}}
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
			{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: "NotIn", Values: []string{"b1-r1-shunned"}}}},
			{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "rare", Operator: "Exists"}}},
			{},
		}}}}
	})...)
	p.awaitEvent("choosy-0", "GroupDoesNotFit", "2 outside the pod's node selector or affinity, 1 cordoned, 1 insufficient pods, 1 not ready, 1 with the untolerated taint other")
	p.addNodes(with(node("b1-r1-good", 64), func(n *corev1.Node) {
		n.Labels["disk"], n.Spec.Taints = "ssd", []corev1.Taint{{Key: "pool", Effect: corev1.TaintEffectNoSchedule}}
	}))
	assert.Equal(t, []string{"b1-r1-good", "b1-r1-good"}, p.awaitBound("choosy", 2))

	anyPod := corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: new(metav1.LabelSelector)}
	for name, c := range map[string]struct {
		edit         func(*corev1.Pod)
		reason, text string
	}{
		"mixed": {func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests = cpus(int(p.Name[6] - '0')) }, "GroupRefused", "differ in their resource requests"},
		"near": {func(p *corev1.Pod) {
			p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{anyPod}}}
		}, "GroupRefused", "a required pod affinity"},
		"device": {func(p *corev1.Pod) {
			p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new("gpu")}}
		}, "GroupRefused", "a device claim"},
		"pending": {claiming("zonal"), "GroupRefused", "the volume claim zonal: it is not bound"},
		"queue":   {func(p *corev1.Pod) { p.Labels["berth.io/queue"] = "other" }, "BadAnnotation", "the namespace default can use only: default"},
		"unread":  {func(p *corev1.Pod) { p.Annotations["berth.io/profile"] = "default" }, "GroupRefused", "no plugin of the profile default reads its topology"},
		"size":    {func(p *corev1.Pod) { p.Annotations["berth.io/group-size"] = "two" }, "BadAnnotation", `berth.io/group-size is "two"`},
		"level":   {func(p *corev1.Pod) { p.Annotations["berth.io/topology"] = `{"mode": "required", "level": "row"}` }, "BadAnnotation", `level is "row"`},
		"unnamed": {func(p *corev1.Pod) { clear(p.Labels) }, "BadAnnotation", "no label berth.io/group"},
	} {
		p.addPods(gang(name, 2, 1, inOneRack, c.edit)...)
		p.awaitEvent(name+"-1", c.reason, c.text)
		assert.Equal(t, 2, p.gated(name), name)
	}
	p.addPods(gang("typo", 2, 1, "", func(p *corev1.Pod) { p.Spec.SchedulingGates[0].Name = "berth.io/gangs" })...)
	p.awaitEvent("typo-1", "BadAnnotation", "not the scheduling gate berth.io/gang")
	d.eventually(func() bool { return d.metric("berth_kubernetes_groups_refused") == 10 }) // each pod without a group counts alone
	assert.Equal(t, 10.0, d.metric("berth_kubernetes_groups_waiting"))

	t.Log("once its claim is bound, a gang goes where the volume is")
	p.addNodes(with(node("b1-r2-zoned", 128), func(n *corev1.Node) { n.Labels["zone"] = "a" }))
	p.exec("", "kubectl", "annotate", "pvc", "zonal", "pv.kubernetes.io/bind-completed=yes")
	assert.Equal(t, []string{"b1-r2-zoned", "b1-r2-zoned"}, p.awaitBound("pending", 2))
}

const volumes = `# Nothing mounts these.
{apiVersion: v1, kind: PersistentVolume, metadata: {name: shared}, spec: {
  capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], hostPath: {path: /shared}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: zonal}, spec: {
  capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], hostPath: {path: /zonal},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: shared, annotations: {pv.kubernetes.io/bind-completed: "yes"}}, spec: {
  volumeName: shared, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: zonal}, spec: {
  volumeName: zonal, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}
`
