//go:build kubernetes

package e2e_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/testkit/loopback"
	"github.com/berth-scheduler/berth/queue"
)

const lendingTeams = `
[queues.vision]
namespaces = ["vision"]
quota = { cpu = 8 }
preempt = ["borrowers"]

[queues.speech]
namespaces = ["speech"]
quota = { cpu = 2 }
limit = { cpu = 16 }
`

// startBorrower fills the cluster with three gangs of the team speech. Only the evictions of "middle" or "large" free enough for 4 pods.
func startBorrower(t *testing.T, start func(*plane)) (*plane, *kubelets) {
	p := startPlane(t)
	p.addNodes(nodes(4, "b1-r1-h1", "b1-r1-h2", "b1-r1-h3")...)
	p.exec("", "kubectl", "create", "namespace", "vision")
	p.exec("", "kubectl", "create", "namespace", "speech")
	p.exec("", "kubectl", "apply", "-f", filepath.Join(manifests, "protect-plans.yaml"))
	start(p)
	p.startScheduler()
	p.startJobController("disruption-controller")
	k := p.startKubelets()
	// The youngest is the first that the queue considers, but it is not the cheapest.
	for i, name := range []string{"small", "middle", "large"} {
		size := int32(2 + 2*i)
		p.addJob("speech", name, size, func(t *corev1.PodTemplateSpec) { t.Spec.TerminationGracePeriodSeconds = new(int64(30)) })
		p.awaitBound(name, int(size))
	}
	return p, k
}

func TestKubernetesATeamReclaimsItsQuotaFromTheCheapestGang(t *testing.T) {
	t.Parallel()
	var d *daemon
	p, k := startBorrower(t, func(p *plane) { d = p.startBerth(replica{more: lendingTeams}) })
	spared, victims := slices.Concat(p.uids("small"), p.uids("large")), p.uids("middle")

	_, err := p.CoreV1().Pods("default").Create(t.Context(), pod("forged", 1, "berth.io/plan", "{}"), metav1.CreateOptions{})
	require.ErrorContains(t, err, "only Berth may write")

	t.Log("a gang that may not preempt waits")
	p.addPriorityClass("patient", "--value=0", "--preemption-policy=Never")
	p.addJob("vision", "patient", 4, func(t *corev1.PodTemplateSpec) { t.Spec.PriorityClassName = "patient" })
	p.awaitEvent("patient", "GroupDoesNotFit", "it asks never to preempt")
	assert.Regexp(t, "position 1 in the queue vision: .*insufficient cpu", p.exec("", "kubectl", "describe", "pod", "-n", "vision", p.pods("patient")[0].Name))
	p.deleteJob("vision", "patient")
	require.Equal(t, victims, p.uids("middle"))

	t.Log("the room that the victim frees is kept from an ordinary pod")
	k.slow.Store(true)
	p.addJob("vision", "owner", 4)
	p.awaitEvent("middle", "GroupPreempted", "to make room for vision/owner")
	p.eventually(func() bool { return len(p.pods("middle")) == 0 }, "all of the victim is evicted")
	assert.Equal(t, queue.StatePreempted, d.status("speech%2Fmiddle").State)
	p.addPods(pod("plain", 1))
	p.awaitEvent("plain", "FailedScheduling", "")
	k.slow.Store(false)
	p.awaitBound("owner", 4)
	assert.Empty(t, p.nodesOf("plain"))
	p.deletePods("plain")
	p.awaitEvent("middle", "GroupDoesNotFit", "(attempt 2) is at position 1 in the queue speech")

	t.Log("the API shows it, and changes nothing")
	used := map[string]float64{}
	for _, q := range all[queue.Summary](d, "/v1/queues") {
		used[q.Name] = q.Used["cpu"].Float()
	}
	assert.Equal(t, map[string]float64{"default": 0, "speech": 8, "vision": 4}, used)
	assert.Len(t, all[queue.Status](d, "/v1/requests"), 4)
	assert.Equal(t, 1, d.status("speech%2Fmiddle").Preemptions)
	_, events := d.events("?after=0")
	for e := range events {
		if e.Kind == queue.EventPreempted {
			assert.Equal(t, []string{"speech/middle", "vision/owner"}, []string{e.Request, e.By})
			break
		}
	}
	d.expect(http.StatusConflict, "POST /v1/requests", `{"id": "x"}`)
	d.expect(http.StatusConflict, "DELETE /v1/requests/speech%2Fsmall", "")
	d.expect(http.StatusConflict, "DELETE /v1/reservations/speech%2Fsmall?if_preempted=true", "")

	t.Log("a lower limit keeps the victim waiting, and a higher one lets it run again")
	setLimit := func(from, to string) {
		config, err := os.ReadFile(filepath.Join(d.dir, "berth.toml"))
		require.NoError(t, err)
		write(t, d.dir, "berth.toml", bytes.Replace(config, []byte("limit = { cpu = "+from), []byte("limit = { cpu = "+to), 1))
		d.ok("POST /v1/reload", "")
	}
	setLimit("16", "10")
	p.deleteJob("vision", "owner")
	p.awaitEvent("middle", "GroupDoesNotFit", "limit")
	setLimit("10", "12")
	p.awaitBound("middle", 4)
	assert.Equal(t, spared, slices.Concat(p.uids("small"), p.uids("large")))
	assert.Equal(t, 1.0, d.metric(`berth_kubernetes_groups_total{outcome="preempted"}`))

	t.Log("a gang that its budget protects is passed over, although the budget would let one pod go")
	p.exec("", "kubectl", "create", "pdb", "middle", "-n", "speech", "--selector=berth.io/group=middle", "--min-available=3")
	p.eventually(func() bool { return d.status("speech%2Fmiddle").Preemptible != nil }, "the budget is seen")
	protected := p.uids("middle")
	p.addJob("vision", "again", 4)
	p.awaitBound("again", 4)
	p.awaitEvent("large", "GroupPreempted", "vision/again")
	assert.Equal(t, protected, p.uids("middle"))
}

func TestKubernetesAnotherReplicaFinishesTheKilledLeadersPreemption(t *testing.T) {
	t.Parallel()
	var leader, follower *daemon
	p, k := startBorrower(t, func(p *plane) {
		// So few calls a second let the test kill it between two evictions.
		leader = p.startBerth(replica{extender: loopback.FreeAddress(t), more: lendingTeams, settings: "qps = 2\nlease_duration = '6s'"})
		leader.eventually(func() bool { return leader.metric("berth_kubernetes_leading") == 1 })
		follower = p.startBerth(replica{more: lendingTeams, settings: "lease_duration = '6s'"})
	})
	spared := slices.Concat(p.uids("small"), p.uids("large"))
	k.slow.Store(true)
	p.addJob("vision", "owner", 4)
	p.eventually(func() bool { return len(p.pods("middle")) < 4 }, "the eviction has begun")
	leader.stop(syscall.SIGKILL)
	require.NotEmpty(t, p.nodesOf("middle"), "it was killed too late")
	k.slow.Store(false)

	t.Log("while nobody leads, the follower keeps the freed room, and knows the queue")
	p.addPods(pod("plain", 1))
	assert.Equal(t, "vision/owner", follower.status("speech%2Fmiddle").By)
	p.awaitBound("owner", 4)
	assert.Empty(t, p.nodesOf("plain"))
	assert.Empty(t, p.nodesOf("middle"))
	p.deletePods("plain")
	p.deleteJob("vision", "owner")
	p.awaitBound("middle", 4)
	assert.Equal(t, spared, slices.Concat(p.uids("small"), p.uids("large")))
}

func TestKubernetesALargeGangStartsInSpiteOfAStreamOfSmallWork(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	p.addNodes(nodes(4, "b1-r1-h1", "b1-r1-h2", "b1-r1-h3")...)
	p.startBerth(replica{})
	p.startSchedulerAndWait()
	alone := func(p *corev1.Pod) { clear(p.Labels); clear(p.Annotations) }
	arrive := func(i int) {
		name := fmt.Sprintf("small%03d", i)
		p.addPods([][]*corev1.Pod{{pod(name, 2)}, gang(name, 2, 1, ""), gang(name, 1, 2, "", alone)}[i%3]...)
	}
	// More of it arrives than fits, and only one piece ends at a time, so the cluster never empties by chance.
	next := 0
	for ; next < 9; next++ {
		arrive(next)
	}
	p.eventually(func() bool { return len(p.nodesOf("small")) >= 6 }, "the cluster is full")
	p.addPods(gang("large", 2, 4, "")...)
	for ; len(p.nodesOf("large")) < 2; next++ {
		require.Less(t, next, 60, "the large gang is starved")
		arrive(next)
		time.Sleep(500 * time.Millisecond)
		pods := p.pods("small")
		if oldest := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" }); oldest >= 0 {
			name, _, _ := strings.Cut(pods[oldest].Name, "-")
			p.deletePods(name)
		}
	}
	t.Log("it started after", next-9, "arrivals")
}
