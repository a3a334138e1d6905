//go:build kubernetes

package e2e_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// staysGated outlasts the placing and pinning of a group.
func (p *plane) staysGated(prefix string, count int) {
	p.t.Helper()
	for end := time.Now().Add(3 * time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		require.Equal(p.t, count, p.gated(prefix))
	}
}

func TestKubernetesGangsSurviveABurstOfOrdinaryPods(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	for i := range 40 {
		p.addNodes(node(fmt.Sprint("b1-r1-h", i), 8))
	}
	d := p.startBerth(replica{})
	p.startSchedulerAndWait()
	for i := range 100 {
		if p.addPods(pod(fmt.Sprint("plain-", i), 1)); i%10 == 5 {
			p.addPods(gang(fmt.Sprint("gang", i), 2, 1, "")...)
		}
	}
	p.awaitBound("plain", 100)
	p.awaitBound("gang", 20)
	assert.Zero(t, d.metric(`berth_kubernetes_groups_total{outcome="evicted"}`))
}

func TestKubernetesAWaitingGangLeavesRoomThatIsSpokenFor(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	p.addNodes(node("b1-r1-h1", 4))
	p.addPriorityClass("high", "--value=1000")
	p.addPods(boundTo("b1-r1-h1", pod("quick", 2)), boundTo("b1-r1-h1", with(pod("slow", 2), func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(600)) })))
	p.startBerth(replica{})
	p.startScheduler()
	p.addPods(gang("running", 2, 1, "")...)
	p.awaitEvent("running-0", "GroupDoesNotFit", "")

	t.Log("by a pod that has preempted")
	p.addPods(with(pod("urgent", 4), func(p *corev1.Pod) { p.Spec.PriorityClassName = "high" }))
	p.awaitEvent("slow", "Preempted", "")
	p.staysGated("running", 2)
	require.NoError(t, p.CoreV1().Pods("default").Delete(t.Context(), "slow", *metav1.NewDeleteOptions(0)))
	p.awaitBound("urgent", 1)
	p.deletePods("urgent")
	p.awaitBound("running", 2)

	t.Log("by the replacement of a lost member")
	p.addPods(gang("waiting", 3, 1, "")...)
	p.awaitEvent("waiting-0", "GroupDoesNotFit", "")
	p.deletePods("running-1")
	p.staysGated("waiting", 3)
	p.addPods(gang("running", 2, 1, "")[1])
	p.awaitBound("running", 2)
}

func TestKubernetesAGroupIsNotLeftHalfRunning(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	p.addNodes(nodes(1, "b1-r1-h1", "b1-r1-h2", "b1-r1-h3")...)
	p.startBerth(replica{settings: "bind_timeout = '6s'"})
	p.startSchedulerAndWait()
	job := func() []*corev1.Pod {
		return gang("job", 3, 1, inOneRack, func(p *corev1.Pod) {
			p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "job", UID: "job", Controller: new(true)}}
		})
	}
	p.addPods(job()...)
	hosts := p.awaitBound("job", 3)
	replaceWithoutRoom := func() {
		p.exec("", "kubectl", "cordon", hosts[0], hosts[2])
		p.deletePods("job-2")
		p.addPods(job()[2])
	}

	t.Log("a budget refuses its eviction, and then there is room again")
	p.setPhase("job-0", corev1.PodRunning)
	p.setPhase("job-1", corev1.PodRunning)
	p.exec("", "kubectl", "create", "pdb", "job", "--selector=berth.io/group=job", "--min-available=3")
	replaceWithoutRoom()
	p.awaitEvent("job-0", "GroupFailed", "disruption budget")
	p.exec("", "kubectl", "uncordon", hosts[2])
	p.awaitBound("job", 3)
	p.exec("", "kubectl", "delete", "pdb", "job")

	t.Log("it is evicted after one pod is done, and the rest start together elsewhere")
	p.setPhase("job-0", corev1.PodSucceeded)
	p.addNodes(node("b1-r2-h1", 2))
	replaceWithoutRoom()
	p.awaitEvent("job-1", "GroupEvicted", "")
	p.addPods(job()[1])
	assert.Equal(t, []string{hosts[0], "b1-r2-h1", "b1-r2-h1"}, p.awaitBound("job", 3))
}
