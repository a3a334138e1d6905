//go:build kubernetes

package e2e_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	wire "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func TestKubernetesPodsFollowAPolicyAndItsSwap(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	// The difference is far below a tenth, and kube-scheduler's own scorers favour the emptier.
	p.addNodes(nodes(128, "fuller", "emptier")...)
	p.addPods(boundTo("fuller", pod("old-0", 20)), boundTo("emptier", pod("old-1", 10)))
	d := p.startBerth(replica{edits: []string{"most-allocated", "policy"}, plugins: map[string][]byte{"policy": plugintest.Stock(t, "most-allocated")}})
	p.startScheduler()
	p.addPods(pod("first-0", 1), pod("first-1", 1), pod("first-2", 1))
	assert.Equal(t, []string{"fuller", "fuller", "fuller"}, p.awaitBound("first", 3))

	write(t, d.dir, "plugins/policy.wasm", plugintest.Stock(t, "least-allocated"))
	d.eventually(func() bool { return d.metric(`berth_reloads_total{result="ok"}`) > 0 })
	p.addPods(pod("next-0", 1), pod("next-1", 1), pod("next-2", 1))
	assert.Equal(t, []string{"emptier", "emptier", "emptier"}, p.awaitBound("next", 3))
	p.awaitTaken(d, "fuller", 23, 0)

	t.Log("a bad annotation harms its own pod alone")
	p.addPods(pod("bad-json", 1, "berth.io/spec", "{"), pod("bad-profile", 1, "berth.io/profile", "none"), pod("bad-key", 1, "berth.io/profil", "default"),
		pod("bad-spec", 1, "berth.io/spec", `{"affinity": 3}`), pod("good", 1))
	p.awaitEvent("bad-json", "BadAnnotation", "berth.io/spec")
	p.awaitEvent("bad-profile", "BadAnnotation", `no profile "none"`)
	p.awaitEvent("bad-key", "BadAnnotation", "berth.io/profil is unknown")
	p.awaitEvent("bad-spec", "BadAnnotation", "spec.affinity")
	p.awaitBound("good", 1)
	assert.Empty(t, p.nodesOf("bad"))

	t.Log("the API reads the mirror, and cannot change it")
	assert.Equal(t, berth.StatusPlaced, parse[berth.Decision](t, d.ok("POST /v1/schedule?dry_run=true", `{"id": "x", "demand": {"cpu": 1}}`)).Status)
	for route, body := range map[string]string{"POST /v1/schedule": `{"id": "x"}`, "DELETE /v1/candidates/fuller": "", "PATCH /v1/candidates/fuller": `{"metrics": {"a": 1}}`, "GET /v1/backup": ""} {
		d.expect(http.StatusConflict, route, body)
	}
	assert.NoDirExists(t, filepath.Join(d.dir, "state"))
	assert.Zero(t, d.stop(syscall.SIGTERM))
}

func TestKubernetesFiltersFailClosedAndGuidePreemption(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	p.addNodes(with(node("allowed", 2), func(n *corev1.Node) { n.Labels["pool"] = "a" }), node("forbidden-pool", 2))
	p.addPriorityClass("high", "--value=1000")
	p.addPriorityClass("middle", "--value=500")
	// kube-scheduler alone would evict the pod of the lower priority.
	p.addPods(boundTo("allowed", with(pod("dear", 2), func(p *corev1.Pod) { p.Spec.PriorityClassName = "middle" })), boundTo("forbidden-pool", pod("cheap", 2)))
	p.startBerth(replica{
		more:    "[profiles.pool]\nfilters = [{ plugin = 'label-selector', config = { selector = { pool = 'a' } } }]\n[profiles.frail]\nfilters = [{ plugin = 'frail' }]",
		plugins: map[string][]byte{"frail": plugintest.Misbehaving(t, "(unreachable)", "")},
	})
	p.startScheduler()
	p.addPods(with(pod("urgent", 2, "berth.io/profile", "pool"), func(p *corev1.Pod) { p.Spec.PriorityClassName = "high" }))
	assert.Equal(t, []string{"allowed"}, p.awaitBound("urgent", 1))
	assert.Len(t, p.pods("cheap"), 1)

	p.addPods(with(pod("trapping", 0, "berth.io/profile", "frail"), func(p *corev1.Pod) { p.Labels["mark"] = "yes" }), pod("plain", 0, "berth.io/profile", "frail"))
	p.awaitEvent("trapping", "FailedScheduling", "filter frail")
	p.awaitBound("plain", 1)
	assert.Empty(t, p.nodesOf("trapping"))
}

func TestKubernetesExtenderAnswersBothFormsToTheSchedulerAlone(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	all := []*corev1.Node{node("big", 8), node("small", 1), node("unasked", 8)}
	p.addNodes(all...)
	d := p.startBerth(replica{})
	secrets, roots := p.mount("berth-scheduler"), x509.NewCertPool()
	authority, _ := os.ReadFile(filepath.Join(secrets, "ca.crt"))
	require.True(t, roots.AppendCertsFromPEM(authority))
	as := func(holder string) *daemon {
		config := &tls.Config{RootCAs: roots, ServerName: "berth.berth.svc"}
		if certificate, err := tls.LoadX509KeyPair(filepath.Join(holder, "tls.crt"), filepath.Join(holder, "tls.key")); err == nil {
			config.Certificates = []tls.Certificate{certificate}
		}
		return &daemon{t: t, url: "https://" + p.extender, header: http.Header{}, client: &http.Client{Transport: &http.Transport{TLSClientConfig: config}}}
	}
	filter := func(args wire.ExtenderArgs) wire.ExtenderFilterResult {
		args.Pod = pod("asking", 2)
		body, _ := json.Marshal(args)
		return parse[wire.ExtenderFilterResult](t, as(secrets).try("POST /filter", string(body)).body)
	}
	byName := filter(wire.ExtenderArgs{NodeNames: &[]string{"big", "small"}})
	assert.Equal(t, wire.ExtenderFilterResult{NodeNames: &[]string{"big"}, FailedNodes: wire.FailedNodesMap{"small": "insufficient cpu"}, FailedAndUnresolvableNodes: wire.FailedNodesMap{}}, byName)
	assert.NotContains(t, d.logged(), "nodeCacheCapable")
	for range 2 {
		whole := filter(wire.ExtenderArgs{Nodes: &corev1.NodeList{Items: []corev1.Node{*all[0], *all[1]}}})
		require.Len(t, whole.Nodes.Items, 1)
		assert.Equal(t, all[0].UID, whole.Nodes.Items[0].UID)
		assert.Nil(t, whole.NodeNames)
		assert.Equal(t, byName.FailedNodes, whole.FailedNodes)
	}
	assert.Zero(t, as(t.TempDir()).try("POST /filter", "{}").status, "without a certificate")
	assert.Zero(t, as(p.mount("berth")).try("POST /filter", "{}").status, "with one that is not a client's")

	p.startScheduler("nodeCacheCapable: true", "nodeCacheCapable: false")
	p.addPods(pod("sent-whole", 2))
	p.awaitBound("sent-whole", 1)
	assert.Equal(t, 1, strings.Count(d.logged(), "nodeCacheCapable"))
}

func TestKubernetesGatewayFindsTheReadyPods(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "vllm:num_requests_waiting 0") }))
	defer server.Close()
	host, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	setReady := func(name, ip string, ready corev1.ConditionStatus) {
		serving := p.pods(name)[0]
		serving.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: ip, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}}
		_, err := p.CoreV1().Pods("default").UpdateStatus(t.Context(), &serving, metav1.UpdateOptions{})
		require.NoError(t, err)
	}
	labelled := func(p *corev1.Pod) { p.Labels["app"] = "vllm" }
	p.addPods(with(pod("ready", 0), labelled), with(pod("starting", 0), labelled), pod("other", 0))
	setReady("ready", host, corev1.ConditionTrue)
	setReady("starting", "127.0.0.2", corev1.ConditionFalse)
	setReady("other", "127.0.0.3", corev1.ConditionTrue)
	d := serve(t, anyPort+fmt.Sprintf(`[kubernetes]
		kubeconfig = %q
		gateway_only = true
		[gateway]
		listen = "127.0.0.1:0"
		endpoints = [{ selector = "app=vllm", namespace = "default", port = %s }]`, p.account("berth"), port), nil)
	endpoints := all[engine.CandidateState](d, "/v1/endpoints")
	require.Len(t, endpoints, 1)
	assert.Equal(t, server.Listener.Addr().String(), endpoints[0].ID)
	assert.Equal(t, map[string]string{"app": "vllm"}, endpoints[0].Labels)
	assert.False(t, endpoints[0].Cordoned)
	setReady("ready", host, corev1.ConditionFalse)
	d.eventually(func() bool { return len(all[engine.CandidateState](d, "/v1/endpoints")) == 0 })
}
