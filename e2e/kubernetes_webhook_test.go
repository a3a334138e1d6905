//go:build kubernetes

package e2e_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/testkit/loopback"
)

// queuedJob gives the manifest of a Job of two pods whose only sign of Berth is the queue label.
// The edits are old and new texts.
func queuedJob(name string, edits ...string) string {
	return strings.NewReplacer(edits...).Replace(fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata:
  name: %s
  labels: {berth.io/queue: default}
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: none, resources: {requests: {cpu: "1"}}}]
`, name))
}

// tryJob runs kubectl on a manifest. Unlike exec, it lets kubectl fail.
func (p *plane) tryJob(manifest string, args ...string) result {
	p.t.Helper()
	return finish(p.t, exec.Command("kubectl", append(args, "-f", "-", "--kubeconfig", p.admin, "--cache-dir", filepath.Join(p.dir, "kubectl"))...), manifest)
}

func TestKubernetesWebhookMakesAGangOfALabelledJob(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	p.addNodes(nodes(1, "b1-r1-h1", "b1-r1-h2")...)
	address := loopback.FreeAddress(t)
	d := p.startBerth(replica{edits: []string{":7072", address}})
	p.startScheduler()
	p.start("kube-controller-manager", "--kubeconfig", p.admin, "--controllers=job-controller,garbage-collector-controller", "--secure-port=0", "--leader-elect=false")

	// There is no kube-proxy, so the Service is made an alias of loopback. The API server still
	// checks the certificate against the Service's name.
	p.exec("", "kubectl", "delete", "service", "berth", "--namespace", "berth")
	p.exec("", "kubectl", "create", "service", "externalname", "berth", "--namespace", "berth", "--external-name", "localhost")
	_, port, _ := net.SplitHostPort(address)
	applyOutputOf := func(script string) {
		output := p.exec("", filepath.Join(manifests, script))
		require.Contains(t, output, "port: 7072")
		p.exec(strings.ReplaceAll(output, "port: 7072", "port: "+port), "kubectl", "apply", "-f", "-")
	}
	awaitWebhook := func(what string) {
		p.eventually(func() bool {
			return strings.Contains(p.tryJob(queuedJob("probe"), "create", "--dry-run=server", "--output=yaml").stdout, "berth.io/gang")
		}, what)
	}
	assert.NotContains(t, p.exec("", filepath.Join(manifests, "make-secrets")), "Webhook", "it is off until it is registered")
	applyOutputOf("make-webhook")
	awaitWebhook("the API server calls the webhook")

	p.exec(queuedJob("train"), "kubectl", "apply", "-f", "-")
	assert.ElementsMatch(t, []string{"b1-r1-h1", "b1-r1-h2"}, p.awaitBound("train", 2))
	p.awaitEvent("train", "GroupPlaced", "train")
	assert.Positive(t, d.metric(`berth_http_responses_total{code="200",route="webhook"}`))

	t.Log("a manifest can be sent twice")
	const podSpec = "    spec:\n"
	ownFields := []string{podSpec, "    metadata: {labels: {app: a}, annotations: {note: b}}\n" + podSpec +
		"      schedulerName: default-scheduler\n      schedulingGates: [{name: example.com/data}]\n"}
	// With or without Berth, only a Job with a selector of its own can be replaced.
	ownSelector := append([]string{"  template:", "  manualSelector: true\n  selector: {matchLabels: {app: a}}\n  template:"}, ownFields...)
	for name, c := range map[string]struct {
		first, second string
		edits         []string
	}{
		"client":        {"apply", "apply", nil},
		"client-fields": {"apply", "apply", ownFields},
		"server":        {"apply --server-side", "apply --server-side", nil},
		"server-fields": {"apply --server-side", "apply --server-side", ownFields},
		"replaced":      {"create", "replace", ownSelector},
	} {
		for _, verb := range []string{c.first, c.second} {
			r := p.tryJob(queuedJob(name, c.edits...), strings.Fields(verb)...)
			assert.Zero(t, r.status, "%s: %s: %s", name, verb, r.stderr)
		}
		job, err := p.BatchV1().Jobs("default").Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Contains(t, job.Spec.Template.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: "berth.io/gang"}, name)
		assert.Equal(t, "berth", job.Spec.Template.Spec.SchedulerName, name)
	}

	t.Log("generated names, a label on the template, and a denial")
	dryRun := func(manifest string) result { return p.tryJob(manifest, "create", "--dry-run=server", "--output=yaml") }
	assert.Contains(t, dryRun(queuedJob("sweep-", "  name:", "  generateName:")).stdout, "berth.io/group: sweep\n")
	const queueLabel = "  labels: {berth.io/queue: default}\n"
	assert.Contains(t, dryRun(queuedJob("inner", queueLabel, "", podSpec, "    metadata:\n    "+queueLabel+podSpec)).stdout, "berth.io/gang")
	assert.Contains(t, dryRun(queuedJob("pinned", podSpec, podSpec+"      nodeName: b1-r1-h1\n")).stderr, "use a nodeSelector instead")

	t.Log("berth check knows the port")
	config := p.adapted(filepath.Join(d.dir, "berth.toml"), address, p.extender)
	assert.Regexp(t, "kubernetes.webhook_listen .* a port of its own", run(t, "", "check", "-c", write(t, t.TempDir(), "berth.toml", config)).stderr)

	t.Log("the secrets are renewed")
	applyOutputOf("make-secrets")
	awaitWebhook("the old certificate is still trusted")
	ca, err := os.ReadFile(filepath.Join(p.mount("berth"), "ca.crt"))
	require.NoError(t, err)
	renewed := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "berth.berth.svc"}
	require.True(t, renewed.RootCAs.AppendCertsFromPEM(ca))
	p.eventually(func() bool {
		connection, err := tls.Dial("tcp", address, renewed)
		return err == nil && connection.Close() == nil
	}, "Berth serves the new certificate")

	t.Log("Berth is down")
	require.Zero(t, d.stop(syscall.SIGTERM))
	assert.Contains(t, p.tryJob(queuedJob("refused"), "create").stderr, `failed calling webhook "create.jobs.berth.io"`)
	p.exec(queuedJob("unlabelled", queueLabel, ""), "kubectl", "create", "-f", "-")
	p.exec("", "kubectl", "patch", "job", "train", "--patch", `{"spec": {"suspend": true}}`)
	p.exec("", "kubectl", "delete", "job", "client")

	// The API server now has to connect again, and so checks the new certificate.
	d = p.startBerth(replica{edits: []string{":7072", address}})
	awaitWebhook("the new certificate is trusted")

	t.Log("the registration goes with the installation")
	require.Zero(t, d.stop(syscall.SIGTERM)) // it is about to lose its rights
	p.exec("", "kubectl", "delete", "--kustomize", manifests, "--wait=false")
	p.eventually(func() bool {
		_, err := p.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(t.Context(), "berth", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	}, "the registration is deleted")
}
