package e2e_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

const anyPort = "[server]\nlisten = '127.0.0.1:0'\n"

type daemon struct {
	t      testing.TB
	dir    string
	url    string
	header http.Header
	client *http.Client
	cmd    *exec.Cmd
	exited chan struct{}

	mu  sync.Mutex
	log bytes.Buffer
}

func (d *daemon) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.log.Write(p)
}

func (d *daemon) logged() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.log.String()
}

// serve starts a daemon in a new folder with a configuration, and plugins by name.
func serve(t testing.TB, config string, plugins map[string][]byte) *daemon {
	dir := t.TempDir()
	write(t, dir, "berth.toml", []byte(config))
	for name, binary := range plugins {
		write(t, dir, "plugins/"+name+".wasm", binary)
	}
	return serveIn(t, dir)
}

func launch(t testing.TB, dir string, cmd *exec.Cmd) *daemon {
	d := &daemon{t: t, dir: dir, cmd: cmd, header: http.Header{}, exited: make(chan struct{}), client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
	d.cmd.Stderr = d
	require.NoError(t, d.cmd.Start())
	go func() {
		_ = d.cmd.Wait()
		close(d.exited)
	}()
	t.Cleanup(func() {
		d.stop(os.Kill)
		assert.NotContains(t, d.logged(), "DATA RACE")
	})
	return d
}

// serveIn starts the daemon of a folder's berth.toml, and waits until it listens.
func serveIn(t testing.TB, dir string) *daemon {
	t.Helper()
	return serveWith(t, daemonBinary, dir)
}

func serveWith(t testing.TB, binary, dir string) *daemon {
	t.Helper()
	cmd := command("serve", "-c", filepath.Join(dir, "berth.toml"), "--log-format", "json")
	cmd.Path = binary
	d := launch(t, dir, cmd)
	for listening := regexp.MustCompile(`"address":"([^"]+)","key":"server.listen"`); ; {
		if found := listening.FindStringSubmatch(d.logged()); found != nil {
			d.url = "http://" + found[1]
			return d
		}
		select {
		case <-d.exited:
			t.Fatal("the daemon did not start:", d.logged())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (d *daemon) stop(signal os.Signal) (status int) {
	d.client.CloseIdleConnections()
	_ = d.cmd.Process.Signal(signal)
	<-d.exited
	return d.cmd.ProcessState.ExitCode()
}

func (d *daemon) crashAndRestart() *daemon {
	d.stop(syscall.SIGKILL)
	return serveIn(d.t, d.dir)
}

func (d *daemon) eventually(condition func() bool) {
	d.t.Helper()
	require.Eventually(d.t, condition, time.Minute, 5*time.Millisecond)
}

type answer struct {
	status int
	body   string
	header http.Header
}

func (d *daemon) request(route, body string) *http.Request {
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequest(method, d.url+path, strings.NewReader(body))
	require.NoError(d.t, err)
	r.Header, r.Host = d.header.Clone(), d.header.Get("Host")
	return r
}

// try sends a request such as "GET /healthz". The status is 0 if no answer came.
func (d *daemon) try(route, body string) answer {
	response, err := d.client.Do(d.request(route, body))
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	return answer{response.StatusCode, string(text), response.Header}
}

var documented = sync.OnceValues(func() (routers.Router, error) {
	document, err := openapi3.NewLoader().LoadFromFile(filepath.Join(plugintest.Root(), "internal", "daemon", "api", "openapi.json"))
	if err != nil {
		return nil, err
	}
	openapi3filter.RegisterBodyDecoder("application/merge-patch+json", openapi3filter.JSONBodyDecoder)
	return gorillamux.NewRouter(document)
})

// expect sends a request that must get a status, and holds the exchange against the OpenAPI document.
func (d *daemon) expect(status int, route, body string) string {
	d.t.Helper()
	a := d.try(route, body)
	require.Equal(d.t, status, a.status, "%s: %s", route, a.body)
	if status >= 400 {
		assert.Equal(d.t, "application/problem+json", a.header.Get("Content-Type"))
	}
	router, err := documented()
	require.NoError(d.t, err)
	r := d.request(route, body)
	r.Header.Set("Content-Type", map[bool]string{true: "application/merge-patch+json", false: "application/json"}[r.Method == http.MethodPatch])
	found, parameters, err := router.FindRoute(r)
	if err != nil {
		require.GreaterOrEqual(d.t, status, 400, "%s is not documented", route)
		return a.body
	}
	in := &openapi3filter.RequestValidationInput{Request: r, Route: found, PathParams: parameters, Options: &openapi3filter.Options{IncludeResponseStatus: true, ExcludeRequestBody: body == "", AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}}
	if status < 400 {
		require.NoError(d.t, openapi3filter.ValidateRequest(d.t.Context(), in))
	}
	out := &openapi3filter.ResponseValidationInput{RequestValidationInput: in, Status: a.status, Header: a.header, Options: in.Options}
	require.NoError(d.t, openapi3filter.ValidateResponse(d.t.Context(), out.SetBodyBytes([]byte(a.body))))
	return a.body
}

func (d *daemon) ok(route, body string) string {
	d.t.Helper()
	return d.expect(http.StatusOK, route, body)
}

func parse[T any](t testing.TB, text string) (value T) {
	assert.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

// all follows a list to its end.
func all[T any](d *daemon, path string) (items []T) {
	for path != "" {
		page := parse[struct {
			Items []T
			Next  string
		}](d.t, d.ok("GET "+path, ""))
		items, path = append(items, page.Items...), page.Next
	}
	return items
}

// picked returns where a dry run goes, or else the answer.
func (d *daemon) picked() string {
	a := d.try("POST /v1/schedule?dry_run=true", `{"id": "probe"}`)
	if a.status != http.StatusOK {
		return a.body
	}
	return parse[berth.Decision](d.t, a.body).Placements[0].Candidate
}

// metric returns a series, such as `berth_reloads_total{result="ok"}`.
func (d *daemon) metric(series string) float64 {
	found := regexp.MustCompile("(?m)^" + regexp.QuoteMeta(series) + " (.*)$").FindStringSubmatch(d.try("GET /metrics", "").body)
	require.NotNil(d.t, found, series)
	value, err := strconv.ParseFloat(found[1], 64)
	require.NoError(d.t, err)
	return value
}

// load runs workers until the function that it returns is called.
func load(workers int, work func(worker, i int)) (stop func()) {
	var running sync.WaitGroup
	done := make(chan struct{})
	for worker := range workers {
		running.Go(func() {
			for i := 0; ; i++ {
				select {
				case <-done:
					return
				default:
					work(worker, i)
				}
			}
		})
	}
	return sync.OnceFunc(func() {
		close(done)
		running.Wait()
	})
}
