package e2e_test

import (
	"fmt"
	"image/png"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/html"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input/trace"
	"github.com/berth-scheduler/berth/internal/simulate"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// busyCluster writes a trace that asks for more than there is, and returns the flags that name it.
func busyCluster(t testing.TB, nodes, requests int, timed bool) []string {
	var candidates, asked strings.Builder
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	for i := range nodes {
		fmt.Fprintf(&candidates, `{"id": "n%d", "labels": {"model": "m%d"}, "capacity": {"cpu": %d, "memory": "256Gi", "gpu": %d}}`+"\n", i, i%3, 32+i%4*16, i%5*2)
	}
	for i := range requests {
		more := []string{"", "", `, "spec": {"selector": {"model": "m1"}}`}[random.IntN(3)]
		if timed {
			more += fmt.Sprintf(`, "at": %d, "duration": %d`, i, random.IntN(nodes*10))
		}
		fmt.Fprintf(&asked, `{"id": "r%d", "demand": {"cpu": %d, "memory": "%dGi", "gpu": %d}%s}`+"\n", i, 1+random.IntN(16), 4<<random.IntN(4), random.IntN(3), more)
	}
	return []string{"-c", "examples/simulation/berth.toml", "--seed", "7",
		"--candidates", write(t, dir, "candidates.jsonl", []byte(candidates.String())), "--requests", write(t, dir, "requests.jsonl", []byte(asked.String()))}
}

func simulated(t *testing.T, args ...string) simulate.Result {
	t.Helper()
	r := run(t, "", append([]string{"simulate", "--json"}, args...)...)
	require.Equal(t, result{stdout: r.stdout}, r)
	return parse[simulate.Result](t, regexp.MustCompile(`"seconds":[^,]+,`).ReplaceAllString(r.stdout, ""))
}

func TestSimulateAgreesWithScheduleAndASeedRepeats(t *testing.T) {
	files := busyCluster(t, 30, 200, false)
	args := append(slices.Clone(files), "--profile", "spread", "--profile", "pack", "--profile", "random")
	first := simulated(t, args...)
	assert.Equal(t, first, simulated(t, args...))
	for _, p := range first.Profiles {
		decisions := run(t, "", append([]string{"schedule", "--json", "--profile", p.Profile}, files...)...).decisions(t)
		refused := slices.DeleteFunc(decisions, func(d berth.Decision) bool { return d.Status == berth.StatusPlaced })
		assert.Equal(t, [2]int{200 - len(refused), len(refused)}, [2]int{p.Placed, p.Unschedulable}, p.Profile)
		assert.Contains(t, refused, berth.Decision{Request: p.Reasons[0].Request, Status: berth.StatusUnschedulable, Reason: p.Reasons[0].Example})
		assert.Positive(t, p.Plugins[1].Calls)
	}
	assert.Equal(t, "most-allocated", first.Change.Causes[0].Plugin)
}

func TestASeedRepeatsThePluginsCallsWithTheResultCacheAtWork(t *testing.T) {
	files := busyCluster(t, 100, 3000, true)
	for _, size := range []string{"32MiB", "64KiB"} {
		config := "result_cache = '" + size + "'\n[profiles.default]\nfilters = [{plugin = 'builtin:label-selector'}]\nscorers = [{plugin = 'builtin:least-allocated'}]"
		args := append(slices.Clone(files), "-c", write(t, t.TempDir(), "berth.toml", []byte(config)))
		first := simulated(t, args...).Profiles[0].Plugins
		assert.Less(t, first[0].Calls, 3000)
		for range 3 {
			assert.Equal(t, first, simulated(t, args...).Profiles[0].Plugins, size)
		}
	}
}

func TestTheSimulationExamplePrintsWhatItsPageShows(t *testing.T) {
	page, err := os.ReadFile("../docs/simulation.md")
	require.NoError(t, err)
	found := regexp.MustCompile("(?s)```sh\ncd examples/simulation\n../../bin/berth (.*?)\n```\\s+```\n(.*?)```").FindStringSubmatch(string(page))
	cmd := command(strings.Fields(strings.NewReplacer("\\\n", "", "report.html", filepath.Join(t.TempDir(), "report.html")).Replace(found[1]))...)
	cmd.Dir = "../examples/simulation"
	out, err := cmd.Output()
	require.NoError(t, err)
	assert.Contains(t, strings.Join(strings.Fields(string(out)), " "), strings.Join(strings.Fields(found[2]), " "))
}

func TestSimulateCountsClampsAndFaultsAndExitsWith1(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "plugins/frail.wasm", plugintest.Misbehaving(t, "(unreachable)", ""))
	r := run(t, `{"id": "a", "labels": {"mark": "x"}} {"id": "b"}`, "simulate", "--requests", "-", "--candidates", write(t, dir, "c", []byte(`{"id": "n", "metrics": {"m": 5}}`)),
		"-c", write(t, dir, "berth.toml", []byte("[profiles.default]\nfilters = [{plugin = 'frail'}]\nscorers = [{plugin = 'builtin:metric', config = {metric = 'm'}}]")))
	assert.Equal(t, 1, r.status)
	for _, want := range []string{"default places 1 of 2 requests.", "Under default, frail had 1 fault", "Under default, metric gave 1 score missing or out of range"} {
		assert.Contains(t, r.stdout, want)
	}
}

func TestSimulateRefusesBadInputWith2(t *testing.T) {
	files := busyCluster(t, 1, 1, false)
	for want, c := range map[string]struct{ stdin, flags string }{
		"has no requests":   {" \n", "--requests -"},
		"has no candidates": {"", "--candidates -"},
		"standard input:2: at: want a number of seconds": {"\n" + `{"id": "a", "at": -1}`, "--requests -"},
		"and found 1798000000000":                        {`{"id": "a", "at": 1798000000000}`, "--requests -"},
		"duration: want a number of seconds":             {`{"id": "a", "duration": "5s"}`, "--requests -"},
		`no profile "pak"; its profiles are: pack, `:     {"", "--profile pak"},
		`"a" names the profile "gone"`:                   {`{"id": "a", "profile": "gone"}`, "--requests -"},
		"--report: there is no folder":                   {"", "--report absent/report.html"},
		"want a file such as report.html":                {"", "--report " + files[len(files)-1]},
	} {
		r := run(t, c.stdin, slices.Concat([]string{"simulate", "--profile", "pack"}, files, strings.Fields(c.flags))...)
		assert.Equal(t, result{stderr: r.stderr, status: 2}, r)
		assert.Contains(t, r.stderr, want)
	}
}

func TestADaemonsLogReplaysAsItStands(t *testing.T) {
	d := serve(t, anyPort+`decision_log = "decisions.jsonl"
		[profiles.default]
		scorers = [{ plugin = "builtin:metric", config = { metric = "liked" } }]
		[profiles.opposite]
		scorers = [{ plugin = "builtin:metric", config = { metric = "liked" }, reverse = true }]`, nil)
	ask := func(id string, cpu int, more string) {
		d.ok("POST /v1/schedule", fmt.Sprintf(`{"id": %q, "demand": {"cpu": %d}%s}`, id, cpu, more))
	}
	d.ok("POST /v1/candidates", `[{"id": "small", "capacity": {"cpu": 1}, "metrics": {"liked": 0}}, {"id": "large", "capacity": {"cpu": 2}, "metrics": {"liked": 0.5}}]`)
	d.ok("PATCH /v1/candidates/small", `{"metrics": {"liked": 1}}`)
	ask("one", 1, "")
	ask("two", 2, `, "ttl": "1h"`)
	ask("one", 1, "")
	ask("refused", 1, "")
	d.ok("POST /v1/reservations/two/renew", "")
	d.ok("POST /v1/schedule?dry_run=true", `{"id": "unrecorded"}`)
	require.Zero(t, d.stop(syscall.SIGTERM))

	d = serveIn(t, d.dir)
	d.expect(http.StatusNoContent, "DELETE /v1/reservations/two", "")
	ask("two", 2, "")
	d.ok("DELETE /v1/candidates/small", "")
	log := filepath.Join(d.dir, "decisions.jsonl")
	d.eventually(func() bool {
		text, _ := os.ReadFile(log)
		return strings.Contains(string(text), `"remove"`)
	})
	replayed := simulated(t, "-c", filepath.Join(d.dir, "berth.toml"), "--requests", log, "--profile", "default", "--profile", "opposite")
	assert.Equal(t, &trace.Log{Placed: 3, Refused: 1, Endless: 1}, replayed.Log)
	assert.Equal(t, [2]int{3, 1}, [2]int{replayed.Profiles[0].Placed, replayed.Profiles[0].Unschedulable})
	assert.Equal(t, [2]int{2, 2}, [2]int{replayed.Profiles[1].Placed, replayed.Profiles[1].Unschedulable})
	assert.Zero(t, d.metric("berth_decision_log_lost_total"))
}

func TestALogMissesNothingUnderLoadAndAcrossItsCap(t *testing.T) {
	d := serve(t, anyPort+"decision_log = 'log'\ndecision_log_size = '128KiB'\n[profiles.default]", nil)
	d.ok("PUT /v1/candidates/n", `{"capacity": {"cpu": 4}}`)
	var clients sync.WaitGroup
	for client := range 8 {
		clients.Go(func() {
			for i := range 80 {
				d.try("POST /v1/schedule", fmt.Sprintf(`{"id": "%d-%d", "demand": {"cpu": 1}, "labels": {"pad": "%060d"}}`, client, i, 0))
				d.try(fmt.Sprintf("DELETE /v1/reservations/%d-%d", client, i), "")
			}
		})
	}
	clients.Wait()
	placed := int(d.metric(`berth_decisions_total{dry_run="false",profile="default",status="placed"}`))
	require.Zero(t, d.stop(syscall.SIGTERM))
	var joined []byte
	for _, name := range []string{"log.1", "log"} {
		text, err := os.ReadFile(filepath.Join(d.dir, name))
		require.NoError(t, err)
		joined = append(joined, text...)
	}
	replayed := simulated(t, "-c", filepath.Join(d.dir, "berth.toml"), "--requests", write(t, d.dir, "joined", joined))
	assert.Equal(t, &trace.Log{Placed: placed, Refused: 640 - placed, Endless: 640 - placed}, replayed.Log)
}

func TestTheReportShowsInABrowserAndKeepsTextAsText(t *testing.T) {
	const hostile = `<b id=x>&</svg><script>document.title='run'</script><img src=x onerror=alert(1)>`
	chromium, dir := plugintest.Tool(t, "chromium"), t.TempDir()
	report, picture := filepath.Join(dir, "report.html"), filepath.Join(dir, "report.png")
	fill := func(text string) []byte { return []byte(strings.ReplaceAll(text, "@", hostile)) }
	r := run(t, string(fill(`{"id": "@", "demand": {"@": 1}, "at": 0, "duration": 60} {"id": "@2", "demand": {"@": 9}, "at": 30}`)),
		"simulate", "--requests", "-", "--profile", hostile, "--profile", "pack", "--queue", "--report", report,
		"--candidates", write(t, dir, "c", fill(`{"id": "@", "capacity": {"@": 2}} {"id": "n", "capacity": {"@": 4}}`)),
		"-c", write(t, dir, "berth.toml", fill("[profiles.\"@\"]\nscorers = [{plugin = 'builtin:least-allocated', config = {resources = {\"@\" = 1}}}]\n"+
			"[profiles.pack]\nscorers = [{plugin = 'builtin:most-allocated', config = {resources = {\"@\" = 1}}}]")))
	require.Zero(t, r.status, r.stderr)

	args := strings.Fields("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --window-size=1200,2400 --dump-dom")
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	dom, err := exec.Command(chromium, append(args, "--user-data-dir="+t.TempDir(), "--screenshot="+picture, "file://"+report)...).Output()
	require.NoError(t, err)
	root, err := html.Parse(strings.NewReader(string(dom)))
	require.NoError(t, err)
	texts := map[string][]string{}
	for node := range root.Descendants() {
		switch node.Type {
		case html.TextNode:
			texts[node.Parent.Data] = append(texts[node.Parent.Data], node.Data)
		case html.ElementNode:
			assert.NotContains(t, []string{"script", "img", "link", "a"}, node.Data)
		}
		for _, a := range node.Attr {
			assert.NotEqual(t, "x", a.Val)
			assert.False(t, (a.Key == "href" || a.Key == "src") && !strings.HasPrefix(a.Val, "data:"), "%.80s", a.Val)
		}
	}
	assert.Equal(t, []string{hostile + " and pack both place 1 of 2 requests."}, texts["h1"])
	assert.Contains(t, texts["td"], hostile)
	assert.Contains(t, texts["text"], hostile[:16]+"…", "on the heat map")

	file, err := os.Open(picture)
	require.NoError(t, err)
	defer file.Close()
	image, err := png.Decode(file)
	require.NoError(t, err)
	pixels := map[[3]uint32]int{}
	for y := range image.Bounds().Dy() {
		for x := range image.Bounds().Dx() {
			r, g, b, _ := image.At(x, y).RGBA()
			pixels[[3]uint32{r >> 8, g >> 8, b >> 8}]++
		}
	}
	assert.Greater(t, pixels[[3]uint32{0xd5, 0x5e, 0x00}], 1000, "the second profile's lines")
	assert.Greater(t, pixels[[3]uint32{0xf8, 0xfa, 0xe8}], 20_000, "the heat maps' idle candidates")
}

// BenchmarkSimulate runs whole commands in turn, on a cluster and a trace of the size of Alibaba's.
func BenchmarkSimulate(b *testing.B) {
	const nodes, requests = 1500, 8000
	report := filepath.Join(b.TempDir(), "report.html")
	two := []string{"simulate", "--profile", "spread", "--profile", "pack", "--report", report}
	staying, short, long := busyCluster(b, nodes, requests, false), busyCluster(b, nodes, 2*requests, true), busyCluster(b, nodes, 20*requests, true)
	commands := [][]string{
		slices.Concat([]string{"schedule", "--profile", "spread"}, staying), slices.Concat(two[:3], staying), slices.Concat(two, staying),
		slices.Concat(two, short), slices.Concat(two, long), slices.Concat(two, short, []string{"--queue"}), slices.Concat(two, long, []string{"--queue"}),
	}
	run(b, "", commands[0]...) // compiles the plugins
	took := make([]float64, len(commands))
	for b.Loop() {
		for i, args := range commands {
			began := time.Now()
			require.Zero(b, run(b, "", args...).status)
			took[i] += time.Since(began).Seconds()
		}
	}
	info, err := os.Stat(report)
	require.NoError(b, err)
	for unit, value := range map[string]float64{
		"ns/op": 0, "one-profile/schedule": took[1] / took[0], "each-of-two/schedule": took[2] / 2 / took[0],
		"tenfold-trace": took[4] / took[3], "tenfold-trace-queued": took[6] / took[5], "report-MB": float64(info.Size()) / 1e6,
	} {
		b.ReportMetric(value, unit)
	}
}

func TestSimulateSaysWhenItLeavesResourcesOut(t *testing.T) {
	dir := t.TempDir()
	r := run(t, `{"id": "r"}`, "simulate", "-c", write(t, dir, "berth.toml", []byte("[profiles.default]")), "--requests", "-",
		"--candidates", write(t, dir, "candidates.jsonl", []byte(`{"id": "n", "capacity": {"a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "f": 1, "g": 1}}`)))
	assert.Contains(t, r.stdout, "Only the 6 busiest of 7 resources are shown; --json has them all.")
}
