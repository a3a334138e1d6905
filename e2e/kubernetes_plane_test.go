//go:build kubernetes

package e2e_test

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/berth-scheduler/berth/internal/testkit/loopback"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// A plane is a real control plane on loopback, with the example's manifests applied.
// It has no kubelet, so its nodes are objects alone, and a bound pod counts as running.
type plane struct {
	*kubernetes.Clientset
	t               testing.TB
	dir, server     string
	admin           string // a kubeconfig
	etcd, apiServer *daemon
	extender        string // the address that kube-scheduler asks
}

var manifests = filepath.Join(plugintest.Root(), "examples", "kubernetes")

func (p *plane) start(program string, args ...string) *daemon {
	path, err := exec.LookPath(program)
	require.NoError(p.t, err, "make e2e-kubernetes installs it")
	d := launch(p.t, p.dir, exec.Command(path, args...))
	p.t.Cleanup(func() {
		if log := d.logged(); p.t.Failed() {
			p.t.Logf("the end of %s's log:\n%s", program, log[max(len(log)-1500, 0):])
		}
	})
	return d
}

func (p *plane) exec(stdin string, program string, args ...string) string {
	p.t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	cmd.Env = append(os.Environ(), "KUBECONFIG="+p.admin, "KUBECACHEDIR="+filepath.Join(p.dir, "kubectl"))
	out, err := cmd.Output()
	require.NoError(p.t, err, stderr.String())
	require.NotContains(p.t, stderr.String(), "Warning")
	return string(out)
}

func (p *plane) kubeconfig(user, token, namespace string) string {
	path := filepath.Join(p.dir, user+".kubeconfig")
	require.NoError(p.t, clientcmd.WriteToFile(clientapi.Config{
		Clusters:  map[string]*clientapi.Cluster{"test": {Server: "https://" + p.server, CertificateAuthority: filepath.Join(p.dir, "apiserver.crt")}},
		AuthInfos: map[string]*clientapi.AuthInfo{user: {Token: strings.TrimSpace(token)}},
		Contexts:  map[string]*clientapi.Context{"test": {Cluster: "test", AuthInfo: user, Namespace: namespace}}, CurrentContext: "test",
	}, path))
	return path
}

// account gives a kubeconfig with exactly the rights of one of the manifests' service accounts.
func (p *plane) account(name string) string {
	return p.kubeconfig(name, p.exec("", "kubectl", "create", "token", name, "--namespace", "berth"), "berth")
}

// mount writes one of the manifests' Secrets to a folder.
func (p *plane) mount(name string) string {
	secret, err := p.CoreV1().Secrets("berth").Get(p.t.Context(), name, metav1.GetOptions{})
	require.NoError(p.t, err)
	for file, content := range secret.Data {
		write(p.t, filepath.Join(p.dir, name), file, content)
	}
	return filepath.Join(p.dir, name)
}

func (p *plane) eventually(condition func() bool, what string) {
	p.t.Helper()
	require.Eventually(p.t, condition, time.Minute, 20*time.Millisecond, what)
}

func startPlane(t testing.TB) *plane {
	p := &plane{t: t, dir: t.TempDir(), server: loopback.FreeAddress(t), extender: loopback.FreeAddress(t)}
	etcd, peer, token, key := "http://"+loopback.FreeAddress(t), "http://"+loopback.FreeAddress(t), rand.Text(), filepath.Join(p.dir, "accounts.key")
	p.etcd = p.start("etcd", "--data-dir", filepath.Join(p.dir, "etcd"), "--unsafe-no-fsync", "--log-level", "error", "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	p.exec("", "openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key)
	_, port, _ := net.SplitHostPort(p.server)
	p.apiServer = p.start("kube-apiserver", "--etcd-servers", etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port", port,
		"--endpoint-reconciler-type=none", "--cert-dir", p.dir, "--service-cluster-ip-range=10.96.0.0/24", "--authorization-mode=RBAC",
		"--token-auth-file", write(t, p.dir, "tokens", []byte(token+",admin,admin,system:masters\n")),
		"--service-account-key-file", key, "--service-account-signing-key-file", key, "--service-account-issuer=https://127.0.0.1",
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition")
	p.admin = p.kubeconfig("admin", token, "default")
	p.eventually(func() bool {
		config, err := clientcmd.BuildConfigFromFlags("", p.admin)
		if err == nil {
			config.QPS, config.ContentType = -1, "application/vnd.kubernetes.protobuf"
			p.Clientset, err = kubernetes.NewForConfig(config)
		}
		return err == nil && p.RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() == nil
	}, "the API server is ready")
	p.exec("", "kubectl", "apply", "-k", manifests)
	p.exec(p.exec("", filepath.Join(manifests, "make-secrets")), "kubectl", "apply", "-f", "-")
	return p
}

// adapted reads a file of the example, and replaces texts that must be in it.
func (p *plane) adapted(path string, oldAndNew ...string) []byte {
	text, err := os.ReadFile(path)
	require.NoError(p.t, err)
	for i := 0; i < len(oldAndNew); i += 2 {
		require.Contains(p.t, string(text), oldAndNew[i])
		text = []byte(strings.ReplaceAll(string(text), oldAndNew[i], oldAndNew[i+1]))
	}
	return text
}

// startScheduler runs kube-scheduler as the example does, with some edits to its configuration.
func (p *plane) startScheduler(edits ...string) *daemon {
	config := p.adapted(filepath.Join(manifests, "scheduler-config.yaml"), append([]string{
		"berth.berth.svc:7071", p.extender, "/secrets", p.mount("berth-scheduler"),
		"clientConnection:", "clientConnection:\n  kubeconfig: " + p.account("berth-scheduler"),
	}, edits...)...)
	return p.start("kube-scheduler", "--config", write(p.t, p.dir, "scheduler.yaml", config), "--secure-port=0")
}

// startSchedulerAndWait returns once it binds.
func (p *plane) startSchedulerAndWait() {
	p.startScheduler()
	p.addPods(pod("probe", 0))
	p.awaitBound("probe", 1)
}

func (p *plane) startJobController(more ...string) {
	p.start("kube-controller-manager", "--kubeconfig", p.admin, "--controllers="+strings.Join(append(more, "job-controller"), ","), "--secure-port=0", "--leader-elect=false")
}

// A replica is a Berth on the example's configuration.
type replica struct {
	extender string            // its address; default: the one that kube-scheduler asks
	settings string            // more keys for [kubernetes]
	more     string            // more tables
	edits    []string          // old and new texts
	plugins  map[string][]byte // beside the stock ones
	binary   string            // default: today's
	source   string            // the tree whose example and stock plugins it has; default: today's
}

func (p *plane) startBerth(r replica) *daemon {
	dir, secrets := p.t.TempDir(), p.mount("berth")
	if r.extender == "" {
		r.extender = p.extender
	}
	source, plugins := cmp.Or(r.source, plugintest.Root()), filepath.Join(dir, "plugins")
	require.NoError(p.t, os.CopyFS(plugins, os.DirFS(filepath.Join(source, "bin", "plugins"))))
	for name, binary := range r.plugins {
		write(p.t, plugins, name+".wasm", binary)
	}
	config := p.adapted(filepath.Join(source, "examples", "kubernetes", "berth.toml"), append([]string{
		`"/plugins"`, `"plugins"`, "/cache", plugintest.CacheDir(), "/secrets", secrets, ":7070", "127.0.0.1:0", `"3s"`, `"1ms"`,
		`listen = ":7071"`, fmt.Sprintf("listen = %q\nkubeconfig = %q\n%s", r.extender, p.account("berth"), r.settings),
	}, r.edits...)...)
	config = []byte(strings.Replace(string(config), `":7072"`, `"127.0.0.1:0"`, 1)) // a release's example may have no webhook
	write(p.t, dir, "berth.toml", append(config, "\n[limits]\ntimeout = '1m'\n"+r.more...))
	d := serveWith(p.t, cmp.Or(r.binary, daemonBinary), dir)
	token, err := os.ReadFile(filepath.Join(secrets, "token"))
	require.NoError(p.t, err)
	d.header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	p.t.Cleanup(func() {
		if assert.NotContains(p.t, d.logged(), "forbidden", "the manifests' rights are enough"); p.t.Failed() {
			p.t.Log("Berth's log:\n" + d.logged())
		}
	})
	p.eventually(func() bool { return d.try("GET /readyz", "").status == 200 }, "Berth is ready")
	return d
}
