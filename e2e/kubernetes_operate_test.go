//go:build kubernetes

package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestKubernetesOrdinaryPodsKeepTheirWishesAndSpareAGang(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	var hosts []string
	for i := range 6 {
		hosts = append(hosts, fmt.Sprint("b1-r1-h", i))
	}
	p.addNodes(nodes(4, hosts...)...)
	d := p.startBerth(replica{settings: "ignored_resources = ['example.com/memory']"})
	p.startScheduler("ignorable: false", "managedResources: [{name: example.com/memory, ignoredByScheduler: true}, {name: example.com/card}]\n    ignorable: false")
	shared := func(pod *corev1.Pod) {
		r := &pod.Spec.Containers[0].Resources
		r.Requests["example.com/memory"] = resource.MustParse("3000")
		r.Limits = corev1.ResourceList{"example.com/memory": resource.MustParse("3000")}
	}

	t.Log("a resource that no node has is ignored, for pods and for gangs")
	p.addPods(append(gang("shares", 2, 1, "", shared), with(pod("shares-alone", 1), shared))...)
	p.awaitBound("shares", 3)
	assert.Positive(t, d.metric(`berth_decisions_total{dry_run="false",profile="default",status="placed"}`))
	p.deletePods("shares")

	t.Log("pods that ask to be spread are, although the policy packs")
	web := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	for i := range 6 {
		p.addPods(with(with(pod(fmt.Sprint("web-", i), 0), shared), func(pod *corev1.Pod) {
			pod.Labels = web.MatchLabels
			pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: web}}
			pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
				{Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: web}},
			}}}
			pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse("100m")
		}))
	}
	assert.ElementsMatch(t, hosts, p.awaitBound("web", 6))
	p.deletePods("web")

	t.Log("an urgent pod takes two pods' node, and not the node of one pod of a gang of five")
	p.addPods(boundTo(hosts[0], pod("cheap-0", 2)), boundTo(hosts[0], pod("cheap-1", 2)))
	p.addPods(gang("train", 5, 4, "")...)
	p.awaitBound("train", 5)
	p.addPriorityClass("high", "--value=1000")
	p.addPods(with(with(pod("urgent", 4), shared), func(pod *corev1.Pod) { pod.Spec.PriorityClassName = "high" }))
	assert.Equal(t, hosts[:1], p.awaitBound("urgent", 1))
	assert.Len(t, p.nodesOf("train"), 5)
}

func TestKubernetesWhoeverIsOnCallIsToldTheTruth(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	p.addNodes(node("b1-r1-h1", 64))
	d := p.startBerth(replica{more: "[queues.default]\nquota = { cpu = 8, gpu = 1 }"})
	assert.Regexp(t, "no node has its resource.*gpu", d.logged())
	p.startSchedulerAndWait()
	p.startJobController("resourcequota-controller")

	t.Log("a gang that a ResourceQuota has cut short is told so")
	p.exec("", "kubectl", "create", "quota", "cpus", "--hard=requests.cpu=4")
	p.eventually(func() bool {
		quota, err := p.CoreV1().ResourceQuotas("default").Get(t.Context(), "cpus", metav1.GetOptions{})
		return err == nil && len(quota.Status.Used) > 0
	}, "the quota is in force")
	p.addJob("default", "cut", 6)
	p.awaitEvent("cut", "GroupIncomplete", "has 4 of its 6 pods: the ResourceQuota cpus lets no more be created, with 4 of its 4 requests.cpu in use")
	assert.Equal(t, 1.0, d.metric("berth_kubernetes_groups_waiting"))

	t.Log("the example's alerts name only metrics that exist")
	alerts, err := os.ReadFile(filepath.Join(manifests, "alerts.yaml"))
	require.NoError(t, err)
	metrics := d.ok("GET /metrics", "")
	for _, name := range slices.Compact(regexp.MustCompile(`berth_\w+`).FindAllString(string(alerts), -1)) {
		assert.Contains(t, metrics, "# TYPE "+name+" ")
	}

	t.Log("without an API server it is not ready")
	require.NoError(t, p.apiServer.cmd.Process.Signal(syscall.SIGSTOP))
	p.eventually(func() bool { return d.try("GET /readyz", "").status == http.StatusServiceUnavailable }, "Berth is not ready")
	assert.Zero(t, d.metric("berth_kubernetes_connected"))
	require.NoError(t, p.apiServer.cmd.Process.Signal(syscall.SIGCONT))
	p.eventually(func() bool { return d.try("GET /readyz", "").status == http.StatusOK }, "Berth is ready again")
}
