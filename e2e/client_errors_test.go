package e2e_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var everyClientCommand = []string{
	"status", "get requests", "get queue default", "why job", "submit --id job --wait", "cancel job other", "events", "cordon n1 n2", "uncordon n1", "reload",
}

func eachClientCommandFails(t *testing.T, server, flags string, status int, parts ...string) {
	t.Helper()
	for _, args := range everyClientCommand {
		finish(t, clientCommand(server, strings.Fields(args+" "+flags)...), "").failsInOneLine(t, status, parts...)
	}
}

func TestClientSaysThatTheDaemonIsDown(t *testing.T) {
	d := serveTwoNodesOnOnePort(t)
	require.NoError(t, d.cmd.Process.Signal(syscall.SIGSTOP))
	eachClientCommandFails(t, d.url, "--timeout 20ms", 1, "did not answer within 20ms", "--timeout")
	d.stop(syscall.SIGKILL)
	eachClientCommandFails(t, d.url, "", 1, "cannot connect to "+d.url, "berth serve", "--server")
}

func TestClientSaysWhatIsWrongWithATokenOrACertificate(t *testing.T) {
	dir := t.TempDir()
	withCertificate := httptest.NewTLSServer(nil)
	withCertificate.Close()
	key, err := x509.MarshalPKCS8PrivateKey(withCertificate.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	write(t, dir, "key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	ca := write(t, dir, "cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: withCertificate.Certificate().Raw}))
	write(t, dir, "token", []byte("sesame"))
	write(t, dir, "berth.toml", []byte(anyPort+"token_file = 'token'\ntls_cert = 'cert.pem'\ntls_key = 'key.pem'\n[profiles.default]"))
	address := strings.TrimPrefix(serveIn(t, dir).url, "http://")
	token, wrong := write(t, dir, "saved", []byte("\ufeffsesame\r\n\r\n")), write(t, dir, "wrong", []byte("barley"))

	eachClientCommandFails(t, address, "--ca-file "+ca, 2, "needs a token", "--token-file")
	eachClientCommandFails(t, address, "--ca-file "+ca+" --token-file "+wrong, 2, "refuses the token in "+wrong)
	status := func(server string, flags ...string) result {
		return finish(t, clientCommand(server, append([]string{"status"}, flags...)...), "")
	}
	status(address).failsInOneLine(t, 2, "speaks https, not http; use --server https://"+address)
	status("https://"+address).failsInOneLine(t, 2, "unknown authority", "--ca-file")
	status(address, "--token-file", dir+"/missing").failsInOneLine(t, 2, "--token-file", "no such file")
	plain := serveTwoNodes(t).url
	status(strings.Replace(plain, "http", "https", 1)).failsInOneLine(t, 2, "speaks http, not https; use --server "+plain)

	// A flag goes before the environment.
	assert.Contains(t, status(plain, "--server", address, "--ca-file", ca, "--token-file", token).stdout, "Berth at https://"+address+" is ready")
	byEnvironment := clientCommand(address, "get", "queues")
	byEnvironment.Env = append(byEnvironment.Env, "BERTH_TOKEN_FILE="+token, "BERTH_CA_FILE="+ca)
	assert.Contains(t, finish(t, byEnvironment, "").stdout, "default")
}

func TestClientSaysThatSomethingElseAnswers(t *testing.T) {
	serverOf := func(handler http.HandlerFunc) string {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server.URL
	}
	answering := func(status int, contentType, body string) string {
		return serverOf(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		})
	}
	notHTTP := serverOf(func(w http.ResponseWriter, _ *http.Request) {
		if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer connection.Close()
			fmt.Fprint(connection, "220 mail is ready\r\n")
		}
	})
	for _, server := range []string{answering(200, "text/html", "<html>\n"), answering(200, "application/json", "{}"), answering(404, "text/plain", "no\n"), notHTTP} {
		eachClientCommandFails(t, server, "", 2, "is not Berth's API", "--server")
	}
	eachClientCommandFails(t, answering(502, "text/html", "<html>\n"), "", 1, "a proxy", "502")

	var redirected atomic.Int64
	elsewhere := serverOf(func(http.ResponseWriter, *http.Request) { redirected.Add(1) })
	redirecting := serverOf(http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP)
	eachClientCommandFails(t, redirecting, "--token-file "+write(t, t.TempDir(), "token", []byte("sesame")), 2, "follows no redirect")
	assert.Zero(t, redirected.Load())
}

func TestClientSaysWhatIsWrongWithItsArguments(t *testing.T) {
	d := serveTwoNodes(t)
	for args, want := range map[string]string{
		"why job":                            "berth get requests",
		"cancel job":                         "berth get requests",
		"get request job":                    "berth get requests",
		"get reservation job":                "berth get reservations",
		"cordon n9":                          "berth get candidates",
		"get reservations --candidate n9":    "berth get candidates",
		"get queue q":                        "berth get queues",
		"events --queue q":                   "berth get queues",
		"get replica r":                      "berth get replicas",
		"get requests --queue q":             "the queues are: ",
		"why /":                              "no route of the API can name",
		"get endpoints":                      "the gateway is off",
		"get":                                "the kind is missing",
		"get pods":                           "want one of candidates, requests",
		"get queues --state waiting":         "--state doesn't apply to queues",
		"get requests --state running":       "want one of waiting, placed",
		"get requests --label team":          "want KEY=VALUE",
		"get request job --queue vision":     "both an id and a filter",
		"why":                                "the id is missing",
		"status --server=":                   "give --server HOST:PORT",
		"submit":                             "the input has no request",
		"submit --demand gpu=1":              "--id is missing",
		"submit --id a --demand gpu=1,5":     "is not an amount",
		"submit --id a --demand gpu=1,gpu=2": "twice",
		"submit --id a --count 0":            "--count is 0",
		"submit --id a --spec zone":          "--spec: invalid JSON",
		"submit --id a --wait 30s":           "cannot go with the file",
	} {
		d.cli(strings.Fields(args)...).failsInOneLine(t, 2, want)
	}
}

func TestClientSaysWhatATokenMayNotDo(t *testing.T) {
	dir := t.TempDir()
	token := write(t, dir, "team.token", []byte("sesame"))
	write(t, dir, "berth.toml", []byte(anyPort+clientQueues+"[tokens.team]\nfile = 'team.token'\nscopes = ['submit']\nqueues = ['vision']\n"))
	d := serveIn(t, dir)
	d.says("submit", "--id", "job", "--queue", "vision", "--token-file", token)
	d.says("status", "--strict", "--token-file", token)
	for args, want := range map[string]string{"cordon n1 n2": `lacks the scope "candidates"`, "reload": `lacks the scope "admin"`, "submit --id other --queue speech": `is only for ["vision"]`} {
		d.cli(append(strings.Fields(args), "--token-file", token)...).failsInOneLine(t, 2, want, "--token-file", token)
	}
}
