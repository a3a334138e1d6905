//go:build kubernetes

package e2e_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"
)

// kubelets stands in for the kubelets and the collector of pods: a bound pod runs, and one that is deleted stops.
type kubelets struct {
	// slow keeps the pods that are deleted from stopping.
	slow atomic.Bool
}

func (p *plane) startKubelets() *kubelets {
	k := new(kubelets)
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	p.t.Cleanup(func() {
		stop()
		running.Wait()
	})
	// A write that fails is made again in the next round.
	tend := func(pod *corev1.Pod) {
		client := p.CoreV1().Pods(pod.Namespace)
		switch leaving := pod.DeletionTimestamp != nil; {
		case leaving && (k.slow.Load() || strings.HasSuffix(pod.Spec.NodeName, "-unreachable")):
		case leaving && pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded:
			pod.Status.Phase = corev1.PodFailed
			_, _ = client.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		case leaving:
			_ = client.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
		case pod.Spec.NodeName != "" && pod.Status.Phase == corev1.PodPending:
			pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			_, _ = client.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		}
	}
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			list, err := p.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
			for i := 0; err == nil && i < len(list.Items); i++ {
				tend(&list.Items[i])
			}
		}, 100*time.Millisecond)
	})
	return k
}

func manifest[T any](t testing.TB, file string) *T {
	text, err := os.ReadFile(filepath.Join(manifests, file))
	require.NoError(t, err)
	value := new(T)
	require.NoError(t, yaml.Unmarshal(text, value))
	return value
}

// addJob creates the example's Job under another name and with another size, and without its topology. Each pod takes one processor.
func (p *plane) addJob(namespace, name string, size int32, edits ...func(*corev1.PodTemplateSpec)) {
	job := manifest[batchv1.Job](p.t, "job.yaml")
	job.Name, job.Spec.Completions, job.Spec.Parallelism = name, &size, &size
	job.Spec.Template.Labels["berth.io/group"], job.Spec.Template.Annotations = name, map[string]string{"berth.io/group-size": fmt.Sprint(size)}
	for _, edit := range edits {
		edit(&job.Spec.Template)
	}
	_, err := p.BatchV1().Jobs(namespace).Create(p.t.Context(), job, metav1.CreateOptions{})
	require.NoError(p.t, err)
}

// deleteJob does the garbage collector's part too.
func (p *plane) deleteJob(namespace, name string) {
	p.exec("", "kubectl", "delete", "job", name, "--namespace", namespace)
	p.deletePods(name + "-")
}

func (p *plane) uids(prefix string) (uids []types.UID) {
	for _, pod := range p.pods(prefix) {
		uids = append(uids, pod.UID)
	}
	return uids
}

// story returns Berth's Events on an object with some reasons, in the order in which they were last written.
func (p *plane) story(object string, reasons ...string) (lines []string) {
	list, err := p.CoreV1().Events(metav1.NamespaceAll).List(p.t.Context(), metav1.ListOptions{FieldSelector: "source=berth,involvedObject.name=" + object})
	require.NoError(p.t, err)
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	for _, e := range list.Items {
		if slices.Contains(reasons, e.Reason) {
			lines = append(lines, e.Message)
		}
	}
	return lines
}

func TestKubernetesASecondJobOfAGroupIsASecondGang(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	p.addNodes(node("b1-r1-h1", 3))
	d := p.startBerth(replica{settings: "bind_timeout = '5s'"})
	p.startSchedulerAndWait()
	p.startJobController()
	p.startKubelets()
	sameGroup := func(t *corev1.PodTemplateSpec) { t.Labels["berth.io/group"] = "train" }
	p.addJob("default", "first", 3, sameGroup)
	p.awaitBound("first", 3)
	running := p.uids("first")
	p.addJob("default", "second", 3, sameGroup)
	p.awaitEvent("second", "GroupDoesNotFit", "position 1")
	p.finish("first-0")
	for range 2 { // longer than the bind timeout
		p.staysGated("second", 3)
	}
	assert.Equal(t, running, p.uids("first"))
	assert.Zero(t, d.metric(`berth_kubernetes_groups_total{outcome="evicted"}`))
	p.finish("first-1")
	p.finish("first-2")
	p.awaitBound("second", 3)
}

// finish lets a pod succeed once it runs.
func (p *plane) finish(prefix string) {
	p.eventually(func() bool { return p.pods(prefix)[0].Status.Phase == corev1.PodRunning }, prefix+" runs")
	p.setPhase(prefix, corev1.PodSucceeded)
}

// refuseBinds stands for any cause that Berth doesn't model.
const refuseBinds = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: binds}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}]},
  validations: [{expression: "dyn(object).target.name != 'b1-r1-broken'"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: binds}, spec: {policyName: binds, validationActions: [Deny]}}
`

func TestKubernetesAGangDoesNotReturnToWhereItCannotStart(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	p.exec(refuseBinds, "kubectl", "apply", "-f", "-")
	// The tighter a node, the sooner it is chosen.
	p.addNodes(node("b1-r1-hostile", 4), node("b1-r1-broken", 5), node("b1-r1-good", 6))
	p.addPods(boundTo("b1-r1-hostile", with(pod("loner", 0), func(pod *corev1.Pod) {
		against := corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"berth.io/group": "train"}}}
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{against}}}
	})))
	p.startBerth(replica{settings: "bind_timeout = '5s'"})
	p.startSchedulerAndWait()
	p.startJobController()
	p.startKubelets()
	p.addJob("default", "train", 4, func(t *corev1.PodTemplateSpec) {
		t.Annotations["berth.io/topology"] = `{"mode": "required", "level": "kubernetes.io/hostname"}`
	})
	p.awaitEvent("train", "GroupEvicted", "")
	evicted := time.Now()
	assert.Equal(t, slices.Repeat([]string{"b1-r1-good"}, 4), p.awaitBound("train", 4))
	t.Log("the example's Job ran again after", time.Since(evicted).Round(time.Second))
	p.awaitEvent("train", "GroupPlaced", "attempt 2")
	story := p.story("train", "GroupPlaced", "GroupEvicted")
	require.Len(t, story, 3)
	for i, turn := range []string{"the group train is placed", "the group train is evicted", "the group train (attempt 2) is placed"} {
		assert.Contains(t, story[i], turn)
	}
}

func TestKubernetesAMemberOnAnUnreachableNodeIsReplacedOrItsGangEvicted(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	p.addNodes(nodes(1, "b1-r1-h1", "b1-r1-h2", "b1-r2-h1", "b1-r2-unreachable")...)
	p.startBerth(replica{settings: "bind_timeout = '15s'"}) // a Job waits 10 seconds before it replaces a pod
	p.startSchedulerAndWait()
	p.startJobController()
	p.startKubelets()
	for job, rack := range map[string]string{"mends": "r1", "stuck": "r2"} {
		p.addJob("default", job, 2, func(t *corev1.PodTemplateSpec) {
			t.Spec.TerminationGracePeriodSeconds, t.Spec.NodeSelector = new(int64(30)), map[string]string{"example.com/rack": rack}
		})
		p.awaitBound(job, 2)
	}
	p.addNodes(nodes(1, "b1-r1-h3", "b1-r2-h3")...)
	healthy := p.pods("mends")[slices.Index(p.nodesOf("mends"), "b1-r1-h1")].UID
	for _, name := range []string{"b1-r1-h2", "b1-r2-unreachable"} {
		_, err := p.CoreV1().Nodes().PatchStatus(t.Context(), name, []byte(`{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`))
		require.NoError(t, err)
	}
	p.awaitEvent("mends", "GroupDegraded", "on the node b1-r1-h2, which is not ready")
	p.eventually(func() bool { return slices.Contains(p.nodesOf("mends"), "b1-r1-h3") }, "the lost member is replaced")
	p.awaitEvent("stuck", "GroupEvicted", "was lost with the node b1-r2-unreachable, and has not been replaced")
	assert.Contains(t, p.uids("mends"), healthy)
	assert.Empty(t, p.nodesOf("stuck"))
}

const zonalData = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: data}, spec: {
  capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], hostPath: {path: /data},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: example.com/block, operator: In, values: [b2]}]}]}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, annotations: {pv.kubernetes.io/bind-completed: "yes"}}, spec: {
  volumeName: data, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}
`

// The controllers of JobSet and LeaderWorkerSet don't run here. The test makes of the examples what they would.
func TestKubernetesALeaderAndItsWorkersRunInOneRack(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	p.exec(zonalData, "kubectl", "apply", "-f", "-")
	// Only b2's r3 will do: b1 cannot mount the volume, r1 has too few nodes, and in r2 a port is taken.
	for rack, hosts := range map[string]int{"b1-r1": 4, "b2-r1": 3, "b2-r2": 4, "b2-r3": 5} {
		for i := range hosts {
			p.addNodes(node(fmt.Sprint(rack, "-h", i), 8))
		}
	}
	p.addPods(boundTo("b2-r2-h0", with(pod("sshd", 0), func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 22, HostPort: 2222}}
	})))
	d := p.startBerth(replica{})
	p.startScheduler()
	p.startJobController()
	p.startKubelets()
	type replicatedJob struct {
		Name     string
		Template batchv1.JobTemplateSpec
	}
	for _, each := range manifest[struct {
		Spec struct{ ReplicatedJobs []replicatedJob }
	}](t, "jobset.yaml").Spec.ReplicatedJobs {
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "mpi-" + each.Name + "-0"}, Spec: each.Template.Spec}
		job.Spec.CompletionMode, job.Spec.BackoffLimit = new(batchv1.IndexedCompletion), new(int32(1))
		maps.Copy(job.Spec.Template.Labels, map[string]string{"jobset.sigs.k8s.io/jobset-name": "mpi", "jobset.sigs.k8s.io/restart-attempt": "0"})
		_, err := p.BatchV1().Jobs("default").Create(t.Context(), job, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	inTheRack := func() {
		for _, name := range p.awaitBound("mpi", 5) {
			assert.Contains(t, name, "b2-r3-")
		}
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(p.nodesOf("mpi-worker")))), 4)
	}
	inTheRack()
	assert.Len(t, d.status("default%2Fmpi").Roles, 2)
	p.deletePods("mpi-launcher")
	p.deletePods("mpi-worker-0-1")

	templates := manifest[struct {
		Spec struct {
			LeaderWorkerTemplate struct{ LeaderTemplate, WorkerTemplate corev1.PodTemplateSpec }
		}
	}](t, "leaderworkerset.yaml").Spec.LeaderWorkerTemplate
	for i := range 6 {
		replica, template, owner := fmt.Sprint(i%2), templates.WorkerTemplate.DeepCopy(), fmt.Sprint("serve-", i%2)
		if i < 2 {
			template, owner = templates.LeaderTemplate.DeepCopy(), "serve"
		}
		template.Namespace, template.Name = "default", fmt.Sprint("serve-", replica, "-", i/2)
		template.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: owner, UID: types.UID(owner), Controller: new(true)}}
		maps.Copy(template.Labels, map[string]string{"leaderworkerset.sigs.k8s.io/name": "serve", "leaderworkerset.sigs.k8s.io/group-index": replica})
		p.addPods(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})
	}
	for _, replica := range []string{"serve-0", "serve-1"} {
		hosts := p.awaitBound(replica, 3)
		assert.Equal(t, []string{hosts[0][:5], hosts[0][:5]}, []string{hosts[1][:5], hosts[2][:5]})
		assert.Len(t, d.status("default%2Fserve%2F"+replica).Roles, 2)
	}
	t.Log("the launcher and the worker that were deleted are replaced in the rack")
	inTheRack()
}
