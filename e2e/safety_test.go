package e2e_test

import (
	"bufio"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// These are refused before anything is bound.
func TestUnsafeSettingsAreRefused(t *testing.T) {
	for settings, want := range map[string]string{
		"listen = '0.0.0.0:7070'":                  "other machines can reach; set token_file, or insecure = true",
		"listen = ':7070'":                         "other machines can reach",
		"listen = '7070'":                          "want a host and a port",
		"listen = ':7070'\ntoken_file = 'empty'":   "holds no token",
		"listen = ':7070'\ntoken_file = 'missing'": "token_file: open",
		"tls_cert = 'cert.pem'":                    "want both or neither",
	} {
		dir := t.TempDir()
		write(t, dir, "empty", []byte("\n"))
		r := run(t, "", "check", "-c", write(t, dir, "berth.toml", []byte("[server]\n"+settings)))
		assert.Equal(t, 2, r.status)
		assert.Contains(t, r.stderr, want)
	}
	assert.Zero(t, run(t, "", "check", "-c", write(t, t.TempDir(), "berth.toml", []byte("[server]\nlisten = ':7070'\ninsecure = true"))).status)
}

func TestATokenAndTLS(t *testing.T) {
	issuer := httptest.NewTLSServer(nil) // for its certificate, which is good for 127.0.0.1
	defer issuer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	dir := t.TempDir()
	write(t, dir, "key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	write(t, dir, "cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}))
	write(t, dir, "token", []byte("\ufefffirst-secret\r\n"))
	write(t, dir, "berth.toml", []byte(anyPort+"token_file = 'token'\ntls_cert = 'cert.pem'\ntls_key = 'key.pem'"))
	d := serveIn(t, dir)
	assert.Equal(t, 400, d.try("GET /healthz", "").status, "plain HTTP")
	d.url, d.client = strings.Replace(d.url, "http", "https", 1), issuer.Client()

	d.ok("GET /healthz", "")
	d.ok("GET /readyz", "")
	for _, wrong := range []string{"", "Bearer ", "Bearer first-secre", "Basic first-secret"} {
		d.header.Set("Authorization", wrong)
		d.expect(401, "GET /v1/candidates", "")
		d.expect(401, "GET /metrics", "")
	}
	d.header.Set("Authorization", "Bearer first-secret")
	d.ok("GET /v1/candidates", "")

	write(t, dir, "token", []byte("second-secret"))
	d.eventually(func() bool { return d.try("GET /v1/candidates", "").status == 401 })
	d.header.Set("Authorization", "Bearer second-secret")
	d.ok("GET /v1/candidates", "")
	assert.NotContains(t, d.logged(), "secret")
}

func TestAWebPageCannotDriveALoopbackDaemon(t *testing.T) {
	d := serve(t, spreading, nil)
	for _, header := range []http.Header{
		{"Origin": {"https://page.example"}},
		{"Origin": {"null"}},
		{"Sec-Fetch-Site": {"same-site"}},
		{"Host": {"page.example:7070"}, "Origin": {"http://page.example:7070"}, "Sec-Fetch-Site": {"same-origin"}},
	} {
		d.header = header
		d.expect(403, "POST /v1/candidates", `[{"id": "a"}]`)
	}
	d.expect(403, "GET /v1/candidates", "")
	for _, host := range []string{"localhost:7070", "[::1]:7070", "127.0.0.1"} {
		d.header = http.Header{"Host": {host}}
		assert.Empty(t, all[struct{}](d, "/v1/candidates"))
	}
}

func TestLargeAndSlowBodiesAreRefused(t *testing.T) {
	d := serve(t, anyPort+"max_body = '1KiB'\nread_timeout = '300ms'\n[profiles.default]", nil)
	send := func(rest string) int {
		conn, err := net.Dial("tcp", strings.TrimPrefix(d.url, "http://"))
		require.NoError(t, err)
		defer conn.Close()
		fmt.Fprint(conn, "POST /v1/schedule HTTP/1.1\r\nHost: localhost\r\n"+rest)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	assert.Equal(t, 413, send("Content-Length: 1025\r\n\r\n"))
	assert.Equal(t, 413, send("Transfer-Encoding: chunked\r\n\r\n800\r\n"+strings.Repeat(" ", 0x800)))
	assert.Equal(t, 408, send("Content-Length: 100\r\n\r\n{"))
	for range 40 { // more than may be held at once, so each is given back
		d.ok("POST /v1/schedule", fmt.Sprintf(`%1024s`, `{"id": "r"}`))
	}
}

func spinning(t *testing.T, settings, timeout string) *daemon {
	d := serve(t, anyPort+settings+"\n[profiles.default]\n[profiles.stuck]\nfilters = [{ plugin = 'spins', timeout = '"+timeout+"' }]",
		map[string][]byte{"spins": plugintest.Misbehaving(t, "(loop $l (br $l))", "")})
	d.ok("PUT /v1/candidates/a", "{}")
	return d
}

const stuck = `{"id": "stuck", "profile": "stuck", "labels": {"mark": ""}}`

func TestASpinningProfileDoesNotHoldUpAnother(t *testing.T) {
	d := spinning(t, "max_concurrent = 6", "1h")
	var turnedAway atomic.Bool
	stop := load(7, func(int, int) {
		if !turnedAway.Load() && d.try("POST /v1/schedule", stuck).status == http.StatusTooManyRequests {
			turnedAway.Store(true)
		}
		<-d.exited
	})
	d.eventually(turnedAway.Load)
	for i := range 20 {
		assert.Contains(t, d.ok("POST /v1/schedule", fmt.Sprintf(`{"id": "%d"}`, i)), "placed")
	}
	d.stop(syscall.SIGKILL)
	stop()
}

func TestADecisionThatTakesTooLongIsGivenUp(t *testing.T) {
	assert.Contains(t, spinning(t, "decision_timeout = '50ms'", "1h").expect(503, "POST /v1/schedule", stuck), "no decision within 50ms")
}

func TestAStopLetsRequestsFinish(t *testing.T) {
	d := spinning(t, "max_concurrent = 1\ndrain_delay = '500ms'", "1500ms")
	answers := make(chan answer)
	for range 2 {
		go func() { answers <- d.try("POST /v1/schedule", stuck) }()
	}
	require.Equal(t, 429, (<-answers).status, "so the other is under way")
	require.NoError(t, d.cmd.Process.Signal(syscall.SIGTERM))
	d.eventually(func() bool { return d.try("GET /readyz", "").status == 503 })
	assert.Contains(t, (<-answers).body, "deadline of 1.5s exceeded")
	d.client.CloseIdleConnections()
	<-d.exited
	assert.Zero(t, d.cmd.ProcessState.ExitCode())
}

func TestCheckFindsTwoListenersOnOnePort(t *testing.T) {
	for address, clashes := range map[string]bool{"127.0.0.1:7070": true, "localhost:7070": true, ":7070": true, "127.0.0.2:7070": false, "127.0.0.1:7080": false} {
		config := fmt.Sprintf("[profiles.default]\n[gateway]\nlisten = %q\ninsecure = true\nendpoints = [{ addresses = ['127.0.0.1:1'] }]", address)
		r := run(t, "", "check", "-c", write(t, t.TempDir(), "berth.toml", []byte(config)))
		assert.Equal(t, clashes, r.status != 0, r.stderr)
		assert.Equal(t, clashes, strings.Contains(r.stderr, "give each a port of its own"), address)
	}
}
