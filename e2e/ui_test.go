package e2e_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/testkit/loopback"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// The cases share a browser, because it is slow to start.
func TestTheWebView(t *testing.T) {
	chromium := startChromium(t)
	for name, test := range map[string]func(*testing.T, webBrowser){
		"with no data":           webViewWithNoData,
		"keeps text as text":     webViewKeepsTextAsText,
		"asks for a token":       webViewAsksForAToken,
		"works by keyboard":      webViewWorksByKeyboard,
		"keeps the user's place": webViewKeepsThePlaceInAnUpdate,
		"behind a proxy":         webViewSharesLinksBehindAProxy,
		"across a restart":       webViewAcrossARestart,
		"shows plugins":          webViewShowsPlugins,
		"shows a rollout":        webViewShowsARollout,
		"rests while hidden":     webViewRestsWhileHidden,
		"with a large fleet":     webViewWithALargeFleet,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, chromium)
		})
	}
}

const webViewConfig = `[profiles.default]
filters = [{ plugin = "builtin:label-selector" }]
scorers = [{ plugin = "builtin:least-allocated", weight = 4 }, { plugin = "builtin:most-allocated" }]
[queues.research]
limit = { cpu = 100000 }
[queues.vision]
parent = "research"
quota = { cpu = 2 }
`

// putRacks adds the candidates node-0, node-1 and so on. Each has 8 processors.
func (d *daemon) putRacks(racks, each int) {
	var candidates []string
	for i := range racks * each {
		candidates = append(candidates, fmt.Sprintf(`{"id": "node-%d", "labels": {"rack": "r%d", "zone": "%c", "host": "node-%[1]d"}, "capacity": {"cpu": 8, "memory": "64Gi"}}`, i, i/each, 'a'+i%2))
	}
	d.must("POST /v1/candidates", "["+strings.Join(candidates, ",")+"]")
}

func TestTheFilesOfTheWebViewNeedNoToken(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "token", []byte("secret"))
	write(t, dir, "berth.toml", []byte(anyPort+"token_file = 'token'\n"+webViewConfig))
	d := serveIn(t, dir)
	assert.Contains(t, d.ok("GET /ui", ""), "<title>Berth</title>")
	assert.Contains(t, d.try("GET /ui", "").header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self';")
	assert.Contains(t, d.expect(http.StatusNotFound, "GET /ui/..%2Fui.go", ""), "open /ui")
	d.expect(http.StatusUnauthorized, "GET /v1/fleet", "")
	d.header.Set("If-None-Match", d.try("GET /ui/main.js", "").header.Get("ETag"))
	assert.Equal(t, http.StatusNotModified, d.try("GET /ui/main.js", "").status)
	assert.Equal(t, http.StatusOK, d.try("GET /ui/dom.js", "").status)
}

func TestTheRoutesThatTheWebViewSearchesWith(t *testing.T) {
	d := serve(t, anyPort+webViewConfig, nil)
	d.putRacks(2, 2)
	d.ok("POST /v1/schedule", `{"id": "Train-1", "demand": {"cpu": 2}, "only": ["node-2"]}`)
	d.ok("POST /v1/schedule", `{"id": "serve-1"}`)
	assert.JSONEq(t, `{"labels": ["host", "rack", "zone"], "resources": ["cpu", "memory"], "group": "rack", "resource": "cpu", "total": 4, "matched": 2,
		"items": [{"id": "node-2", "group": "r1", "capacity": 8, "taken": 2}]}`, d.ok("GET /v1/fleet?match=rack%3Dr1&limit=1", ""))
	assert.Contains(t, d.ok("GET /v1/fleet?group=", ""), `"group":""`)
	d.expect(http.StatusBadRequest, "GET /v1/fleet?limit=0", "")
	assert.Equal(t, []struct{ ID string }{{"Train-1"}}, all[struct{ ID string }](d, "/v1/requests?match=tRAIN"))
	assert.Contains(t, d.ok("GET /v1/plugins", ""), `"latency":[{"hook":"score","calls":`)
}

func webViewWithNoData(t *testing.T, chromium webBrowser) {
	d := serve(t, anyPort+"[profiles.default]", nil)
	p := openTab(t, chromium, d.url+"/ui", "/v1/endpoints", "/v1/requests/gone")
	p.see("main", "There are no candidates yet")
	p.see("#connection", "Live")
	for fragment, text := range map[string]string{
		"queues":            "Nobody waits here",
		"queues?queue=gone": "There is no queue gone",
		"plugins":           "No profile has a shadow or a canary",
		"gateway":           "The gateway is off",
		"request?id=gone":   "There is no request gone",
		"search?q=x":        "No candidate matches",
		"constructor":       "There is no such view",
	} {
		p.visit(fragment)
		p.see("main", text)
	}
	p.visit("fleet")
	d.putRacks(1, 1)
	p.see("#map", "node-0")
}

func webViewKeepsTextAsText(t *testing.T, chromium webBrowser) {
	const hostile = `<script>document.title='run'</script><img src=x onerror=alert(1)> &amp;/?#%2F`
	fill := func(text string) string { return strings.ReplaceAll(text, "@", hostile) }
	d := serve(t, anyPort+webViewConfig+fill(`[queues."@"]
quota = { "@" = 1, constructor = 1 }
[gateway]
listen = "127.0.0.1:0"
[[gateway.endpoints]]
addresses = ["`+loopback.FreeAddress(t)+`"]
labels = { "@" = "@" }`), nil)
	d.ok("POST /v1/candidates", fill(`[{"id": "@", "labels": {"@": "@", "__proto__": "x"}, "capacity": {"@": 2, "constructor": 1}, "sets": {"@": ["@"]}, "metrics": {"@": 1}}]`))
	d.ok("POST /v1/requests", fill(`{"id": "@ runs", "queue": "@", "demand": {"@": 1}, "labels": {"@": "@"}}`))
	d.expect(http.StatusAccepted, "POST /v1/requests", fill(`{"id": "@ waits", "queue": "@", "demand": {"@": 1}, "spec": {"selector": {"@": "other"}}}`))

	p := openTab(t, chromium, d.url+"/ui#fleet?"+url.Values{"group": {hostile}, "resource": {hostile}}.Encode())
	seeAsText := func(selector string, texts ...string) {
		t.Helper()
		for _, text := range texts {
			p.see(selector, fill(text))
		}
		p.count("body script, main img", 0)
		assert.Contains(t, evaluate[string](p, "document.title"), "Berth")
	}
	seeAsText(".group > .pair", "@")
	p.do(chromedp.Click(chromedp.CSS("#map .cell")))
	seeAsText("aside", "@=@", "__proto__=x", "constructor0 of 1", "@ runs")
	p.follow(fill("@ runs"))
	seeAsText("table", "@ placed here")
	p.follow(hostile) // its queue
	seeAsText("td.reason", "@ is not other")
	p.follow(fill("@ waits"))
	seeAsText(".why, td.reason", "Why it waits", "@ is not other")
	p.search(hostile)
	seeAsText("table a", "@ runs", "@ waits")
	seeAsText("table[aria-label=Candidates], table[aria-label=Queues]", "@")
	p.follow("Gateway")
	seeAsText("table", "@=@", "not ready")
}

func webViewAsksForAToken(t *testing.T, chromium webBrowser) {
	dir := t.TempDir()
	write(t, dir, "token", []byte("first-secret"))
	write(t, dir, "berth.toml", []byte(anyPort+webViewConfig+"[tokens.wall]\nfile = 'token'\nscopes = ['read']"))
	d := serveIn(t, dir)
	p := openTab(t, chromium, d.url+"/ui#queues?queue=vision", "401")
	const prompted = "document.activeElement.id === 'token'"
	p.await(prompted)
	p.count("#token[aria-invalid]", 0)
	p.run(`document.activeElement.value = "wrong-secret…"`) // no header may have that character as it is
	p.press(kb.Enter)
	p.see("#token-error", "refused that token")
	p.await(prompted)
	p.press(" first-secret ", kb.Enter)
	p.see("h2", "Waiting in vision")

	p.do(chromedp.Reload())
	p.see("h2", "Waiting in vision")
	write(t, dir, "token", []byte("second-secret"))
	p.await(prompted)
	p.count("table", 0)
	p.press("second-secret", kb.Enter)
	p.see("h2", "Waiting in vision")
	p.do(chromedp.Click(chromedp.ID("forget-token")))
	p.await(prompted)
	assert.Zero(t, evaluate[int](p, "sessionStorage.length + localStorage.length + document.cookie.length"))
	assert.Empty(t, p.called("secret"))
	assert.Equal(t, d.url+"/ui#queues?queue=vision", p.address())
}

func webViewWorksByKeyboard(t *testing.T, chromium webBrowser) {
	d := serve(t, anyPort+webViewConfig, nil)
	d.putRacks(12, 32) // a rack is drawn as four rows of eight
	d.ok("PATCH /v1/candidates/node-1", `{"cordoned": true}`)
	d.ok("PATCH /v1/candidates/node-9", `{"ttl": "1ms"}`)
	d.eventually(func() bool { return strings.Contains(d.ok("GET /v1/candidates/node-9", ""), `"lost":true`) })
	d.ok("POST /v1/schedule", `{"id": "train", "demand": {"cpu": 6}, "only": ["node-32"]}`)
	p := openTab(t, chromium, d.url+"/ui")
	p.count(".card", 2)
	p.count("#map .cell", 384)
	tabTo := func(condition string) {
		t.Helper()
		for presses := 0; !evaluate[bool](p, "document.activeElement."+condition); presses++ {
			require.Less(t, presses, 15, condition)
			p.press(kb.Tab)
		}
	}
	tabTo("id === 'map'")
	for _, step := range [][2]string{
		{kb.ArrowRight, "node-1: 0 of 8 cpu, cordoned"},
		{kb.ArrowDown, "node-9: 0 of 8 cpu, lost"},
		{kb.End, "node-383: 0 of 8 cpu"},
		{kb.Home + kb.ArrowUp + kb.ArrowLeft, "node-0: 0 of 8 cpu"},
		{strings.Repeat(kb.ArrowDown, 5) + strings.Repeat(kb.ArrowUp, 3), "node-16: 0 of 8 cpu"}, // into the rack below, and back
		{kb.PageDown + kb.ArrowLeft, "node-31: 0 of 8 cpu"},
		{kb.ArrowRight, "node-32: 6 of 8 cpu"},
	} {
		p.press(step[0])
		assert.Equal(t, step[1], p.cursor())
	}
	p.press(kb.Enter)
	p.see("aside", "node-32", "train")
	p.count("#cell-node-32.level-3[aria-selected=true]", 1)
	p.press(kb.Tab, kb.Escape)
	p.count("aside", 0)
	p.press(kb.Enter)
	p.see("aside", "train")
	tabTo("textContent === 'train'")
	p.press(kb.Enter)
	p.see("main", "dry run on the present state")
	p.see("table[aria-label=Filters] tr", "Rejected by request the request's only or exclude383", "Rejected by label-selector plugin0", "Left of 384 candidates1")
	// The node would have 2 of its 8 processors left. The parts add up to the total.
	p.see("table[aria-label=Scores] tr", "least-allocated, weight 4", "node-32 placed here0.350score 0.250 → 0.200score 0.750 → 0.150")

	p.search("VISI" + kb.Enter)
	p.see("table[aria-label=Queues]", "vision")
	p.press(kb.Tab, kb.Enter)
	p.see("h2", "Waiting in vision")
}

func webViewKeepsThePlaceInAnUpdate(t *testing.T, chromium webBrowser) {
	d := serve(t, anyPort+webViewConfig, nil)
	d.putRacks(1, 1)
	submit := func(id string, priority int) {
		d.must("POST /v1/requests", fmt.Sprintf(`{"id": %q, "queue": "vision", "priority": %d, "demand": {"cpu": 8}}`, id, priority))
	}
	for i := range 45 {
		submit(fmt.Sprint("job-", i), 0)
	}
	p := openTab(t, chromium, d.url+"/ui#queues")
	p.see("td.usage", "8 quota 2", "8 limit 100,000")
	p.see("td.reason", "insufficient cpu")
	p.run(`const link = [...document.links].find(a => a.textContent === "job-30"); link.focus(); getSelection().selectAllChildren(link)`)
	const top = "document.activeElement.getBoundingClientRect().top"
	before := evaluate[float64](p, top)
	require.Positive(t, evaluate[float64](p, "scrollY"))
	submit("urgent", 1)
	p.see("table[aria-label='Waiting requests'] tr", "1urgent", "31job-30")
	assert.Equal(t, "job-30", evaluate[string](p, "document.activeElement.textContent"))
	assert.Equal(t, "job-30", evaluate[string](p, "String(getSelection())"))
	assert.InDelta(t, before, evaluate[float64](p, top), 2, "the row stays where it was on the screen, but for rounding to pixels")
}

func webViewSharesLinksBehindAProxy(t *testing.T, chromium webBrowser) {
	d := serve(t, anyPort+webViewConfig, nil)
	d.putRacks(3, 4)
	target, err := url.Parse(d.url)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy := httptest.NewServer(http.StripPrefix("/tools/berth", forward))
	t.Cleanup(proxy.Close)
	p := openTab(t, chromium, proxy.URL+"/tools/berth/ui/#fleet?resource=memory", "502") // the slash after ui is one too many
	p.count(".group", 3)
	p.do(chromedp.Focus(chromedp.CSS("select[name=group]")))
	p.press(kb.ArrowDown)
	p.count(".group", 2)
	p.press(kb.Tab, kb.Tab, "node-1")
	p.count("#map .cell", 3)
	p.do(chromedp.Click(chromedp.ID("cell-node-11")))
	p.see("aside", "node-11")
	link := p.address()
	assert.Equal(t, proxy.URL+"/tools/berth/ui#fleet?resource=memory&group=zone&match=node-1&candidate=node-11", link)

	p.run("history.back()")
	p.count("aside", 0)
	p.run("history.back()")
	p.count("#map .cell", 12)
	assert.Empty(t, evaluate[string](p, "document.querySelector('[name=match]').value"))
	p.run("history.go(2)")
	p.see("aside", "node-11")

	other := openTab(t, chromium, link, "502")
	other.see("aside", "node-11")
	other.see("#census", "3 of 12 candidates")
	other.count("[aria-label='node-11: 0 of 64 Gi memory'][aria-selected]", 1)
	assert.Equal(t, "zone,memory,node-1", evaluate[string](other, "[...document.querySelectorAll('main [name]')].map(e => e.value).join()"))

	d.stop(os.Kill)
	p.see("#alerts", "The daemon is lost. A proxy answered in its place, with the status 502.")
}

func webViewAcrossARestart(t *testing.T, chromium webBrowser) {
	d := serve(t, fmt.Sprintf("[server]\nlisten = %q\n", loopback.FreeAddress(t))+webViewConfig, nil)
	d.putRacks(1, 3)
	p := openTab(t, chromium, d.url+"/ui#fleet?candidate=node-1", "net::ERR_")
	p.see("aside", "Nothing runs here")
	p.count("#map .cell", 3)
	p.do(chromedp.Focus(chromedp.ID("map")))
	p.press(kb.ArrowRight)

	d.stop(os.Kill)
	p.see("#alerts", "The daemon is lost", "What you see is from")
	p.see("#connection", "Stale")
	p.count("main.stale #map .cell", 3)

	d = serveIn(t, d.dir)
	d.ok("POST /v1/schedule", `{"id": "after", "demand": {"cpu": 8}, "only": ["node-1"]}`)
	p.see("aside", "after")
	p.count("#cell-node-1.level-5", 1)
	p.see("#connection", "Live")
	p.count(".stale, .alert", 0)
	assert.Equal(t, "node-2: 0 of 8 cpu", p.cursor())
}

func webViewShowsPlugins(t *testing.T, chromium webBrowser) {
	traps := plugintest.Guest(t, `"hooks": ["score"], "version": "7.1"`, `(func (export "berth_score") (param i32) (result i32) (unreachable))`)
	config := anyPort + "[profiles.default]\nscorers = [{ plugin = 'builtin:least-allocated' }]\n[profiles.broken]\nscorers = [{ plugin = 'traps' }]\n"
	d := serve(t, config, map[string][]byte{"traps": traps})
	d.putRacks(1, 2)
	d.ok("POST /v1/schedule", `{"id": "fine", "demand": {"cpu": 1}}`)
	d.try("POST /v1/schedule", `{"id": "fails", "profile": "broken"}`)
	write(t, d.dir, "berth.toml", []byte(config+"colour = 'red'"))
	d.expect(http.StatusUnprocessableEntity, "POST /v1/reload", "")

	p := openTab(t, chromium, d.url+"/ui#plugins")
	p.see("#alerts", "The last reload was refused", "1 plugin failing: broken/traps")
	p.see("tr", fmt.Sprintf("traps scorer7.1%.6xfailing1", sha256.Sum256(traps)), "Last fault: ")
	p.await(`/least-allocated.*ok0–score1[\d.]+ .?s≤ /.test(document.querySelector("table").textContent)`)
	p.see("pre", "colour")
}

func webViewShowsARollout(t *testing.T, chromium webBrowser) {
	const profiles = `[profiles.next]
picker = { plugin = "second" }
[profiles.default]
picker = { plugin = "first" }
`
	d := serve(t, anyPort+profiles+"shadow = 'next'\n", map[string][]byte{"first": plugintest.Preferring(t, 0), "second": plugintest.Preferring(t, 1)})
	d.putRacks(1, 2)
	asked := 0
	d.eventually(func() bool { // a shadow skips requests on a busy machine
		asked++
		d.must("POST /v1/schedule", fmt.Sprintf(`{"id": "<b>job-%d"}`, asked))
		return strings.Contains(d.try("GET /v1/shadows", "").body, `"request"`)
	})
	p := openTab(t, chromium, d.url+"/ui")
	p.see("#map", "node-0")
	p.follow("Plugins")
	p.see("h2", "The shadow next of default")
	fleetCalls := len(p.called("/v1/fleet"))
	p.see(".figures", "(100%)")
	p.await(`/<b>job-\d+node-0node-1/.test(document.querySelector("table[aria-label='The latest differences']").textContent)`)

	write(t, d.dir, "berth.toml", []byte(anyPort+profiles+"canary = { profile = 'next', percent = 5 }\n"))
	d.ok("POST /v1/reload", "")
	p.see("table[aria-label=Canaries] tr", "defaultnext5%")
	p.see("table[aria-label=Plugins] tr", "next canary of default")
	assert.Len(t, p.called("/v1/fleet"), fleetCalls, "a view that was left is no longer fetched")
	p.follow("Fleet")
	rollback := parse[berth.Rollback](t, d.ok("POST /v1/rollback", ""))
	p.see("#alerts", "A rollback is in force", "An operator went back from version "+rollback.From+" to "+rollback.To)
}

func webViewRestsWhileHidden(t *testing.T, chromium webBrowser) {
	d := serve(t, anyPort+webViewConfig, nil)
	p := openTab(t, chromium, d.url+"/ui")
	p.see("main", "There are no candidates yet")
	window, err := chromedp.Call(p.ctx, browser.GetWindowForTarget, browser.GetWindowForTargetParams{})
	require.NoError(t, err)
	setWindow := func(state browser.WindowState) {
		_, err := chromedp.Call(p.ctx, browser.SetWindowBounds, browser.SetWindowBoundsParams{WindowID: window.WindowID, Bounds: &browser.Bounds{WindowState: state}})
		require.NoError(t, err)
	}
	setWindow(browser.WindowStateMinimized)
	p.await("document.hidden")
	p.run("var calls = 0; const send = fetch; fetch = (...args) => (calls++, send(...args)); undefined")
	d.putRacks(1, 1)
	time.Sleep(2500 * time.Millisecond) // longer than a page that is shown rests
	assert.Zero(t, evaluate[int](p, "calls"))
	setWindow(browser.WindowStateNormal)
	p.see("#map", "node-0")
	assert.Positive(t, evaluate[int](p, "calls"))
}
