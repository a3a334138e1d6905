package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
)

const largeFleet, largeBacklog = 5000, 10_000

// crowded is a daemon with 5,000 candidates and 10,000 waiting requests. Each of those wants more processors than any candidate has free.
func crowded(t testing.TB) *daemon {
	d := serve(t, anyPort+webViewConfig, nil)
	var candidates []string
	for i := range largeFleet {
		candidates = append(candidates, fmt.Sprintf(`{"id": "node-%d", "labels": {"rack": "r%d", "zone": "%c", "host": "node-%[1]d"},
			"capacity": {"cpu": 64, "memory": "512Gi", "gpu": 8}, "used": {"cpu": 8, "gpu": %[4]d}}`, i, i/40, 'a'+i%4, (i*i/7+i/40)%9))
	}
	d.must("POST /v1/candidates", "["+strings.Join(candidates, ",")+"]")
	var submitting sync.WaitGroup
	for client := range clients {
		submitting.Go(func() {
			for i := client; i < largeBacklog; i += clients {
				d.must("POST /v1/requests", fmt.Sprintf(`{"id": "job-%d", "queue": "vision", "demand": {"cpu": %d}}`, i, 57+i%8))
			}
		})
	}
	submitting.Wait()
	d.must("POST /v1/schedule", `{"id": "service", "demand": {"cpu": 1}}`)
	return d
}

// This checks what keeps the page cheap. The benchmarks below measure it.
func webViewWithALargeFleet(t *testing.T, chromium webBrowser) {
	d := crowded(t)
	p := openTab(t, chromium, d.url+"/ui")
	p.count("#map .cell", largeFleet)
	p.count(".group", 125)
	assert.Less(t, evaluate[int](p, "[...document.querySelectorAll('*')].filter(e => e.tabIndex >= 0).length"), 15)
	p.do(chromedp.Focus(chromedp.ID("map")))
	p.press(kb.End, kb.Enter)
	p.see("aside", "node-4999")
	assert.Positive(t, evaluate[float64](p, "scrollY"))
	p.visit("fleet?group=host")
	p.see("main", "more than 1,000 values")
	p.count("#map .cell", largeFleet)

	p.follow("Queues")
	p.see("main", "1 to 50 of 10,000")
	p.follow("Last")
	p.see("table[aria-label='Waiting requests'] tr", "10,000job-")
	p.count("table[aria-label='Waiting requests'] tbody tr", 50)
	p.search("job-9876")
	p.follow("job-9876")
	p.see("table[aria-label=Filters] tr", "too little room5,000")
	assert.Empty(t, p.called("/v1/candidates?"))
}

func quantileOf(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1))]
}

// A measuredView is what the browser shows during a part of a benchmark. One without a fragment stands for a closed page.
type measuredView struct{ name, fragment, shows string }

// The second closed page shows how far two parts of one run differ by chance.
var measuredViews = []measuredView{
	{name: "closed"},
	{"fleet", "fleet?candidate=node-7", "#map"},
	{"queues", "queues", "td.reason"},
	{name: "closed-again"},
	{"request", "request?id=service", "table[aria-label=Scores]"},
}

func (p *tab) showView(d *daemon, v measuredView) {
	p.do(chromedp.Navigate(d.url + "/ui/icon.svg")) // which runs no script
	if v.fragment != "" {
		p.do(chromedp.Navigate(d.url + "/ui#" + v.fragment))
		p.see(v.shows, "")
	}
	time.Sleep(time.Second) // for the browser to finish loading
}

// BenchmarkWebViewDecisions times one client's decisions with each view open in turn. The browser shares the machine with the daemon.
// Each figure is the median over the rounds, so that a moment in which the disk stalls doesn't decide it.
func BenchmarkWebViewDecisions(b *testing.B) {
	const turn = 5 * time.Second // each view is fetched again within this
	d := crowded(b)
	p := openTab(b, startChromium(b), d.url+"/ui", "favicon.ico")
	turns, decided := map[string][][]float64{}, 0
	for round := 0; b.Loop(); round++ {
		for i := range measuredViews {
			v := measuredViews[(i+round)%len(measuredViews)]
			p.showView(d, v)
			var latencies []float64
			for end := time.Now().Add(turn); time.Now().Before(end); time.Sleep(2 * time.Millisecond) {
				decided++
				began := time.Now()
				d.must("POST /v1/schedule", fmt.Sprintf(`{"id": "%d", "demand": {"cpu": "%dm"}}`, decided, 1+decided%4000))
				latencies = append(latencies, time.Since(began).Seconds())
				d.must(fmt.Sprint("DELETE /v1/reservations/", decided), "")
			}
			turns[v.name] = append(turns[v.name], latencies)
		}
	}
	typical := func(view string, q float64) float64 {
		var each []float64
		for _, latencies := range turns[view] {
			each = append(each, quantileOf(latencies, q))
		}
		return quantileOf(each, 0.5)
	}
	b.ReportMetric(0, "ns/op")
	for name, q := range map[string]float64{"median": 0.5, "p99": 0.99} {
		closed := typical("closed", q)
		b.ReportMetric(1000*closed, "closed-"+name+"-ms")
		for _, v := range measuredViews[1:] {
			b.ReportMetric(typical(v.name, q)/closed, v.name+"/closed-"+name)
		}
	}
}

// BenchmarkWebViewProcessorTime reports how much of one core a daemon takes that does nothing but serve an open page.
func BenchmarkWebViewProcessorTime(b *testing.B) {
	const turn = 20 * time.Second
	d := crowded(b)
	p := openTab(b, startChromium(b), d.url+"/ui", "favicon.ico")
	busy := map[string]float64{}
	for b.Loop() {
		for _, v := range measuredViews {
			p.showView(d, v)
			before := d.metric("process_cpu_seconds_total")
			time.Sleep(turn)
			busy[v.name] += d.metric("process_cpu_seconds_total") - before
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, seconds := range busy {
		b.ReportMetric(100*seconds/turn.Seconds()/float64(b.N), name+"-%core")
	}
}

// watchResponsiveness has the page note each task of over 50 ms, and the time from each key to the end of the next frame.
const watchResponsiveness = `var tasks = [], keys = [];
	new PerformanceObserver(list => tasks.push(...list.getEntries().map(e => e.duration))).observe({type: "longtask", buffered: true});
	addEventListener("keydown", e => requestAnimationFrame(() => setTimeout(() => keys.push(performance.now() - e.timeStamp))))`

// BenchmarkWebViewKeys moves about the map while the fleet changes. A longest task of 0 means that none took over 50 ms.
func BenchmarkWebViewKeys(b *testing.B) {
	d := crowded(b)
	p := openTab(b, startChromium(b), d.url+"/ui")
	p.count("#map .cell", largeFleet)
	p.run(watchResponsiveness)
	time.Sleep(time.Second)
	const longestTask = "Math.max(0, ...tasks.splice(0))"
	inLoading := evaluate[float64](p, longestTask)
	p.do(chromedp.Focus(chromedp.ID("map")))
	defer load(1, func(_, i int) {
		d.must("POST /v1/schedule", fmt.Sprintf(`{"id": "%d", "demand": {"gpu": 1}}`, i))
		time.Sleep(20 * time.Millisecond)
	})()
	for b.Loop() {
		for _, key := range slices.Repeat([]string{kb.ArrowDown, kb.ArrowRight, kb.ArrowDown, kb.PageDown, kb.Enter, kb.ArrowUp, kb.ArrowDown, kb.Escape}, 5) {
			p.press(key)
			time.Sleep(100 * time.Millisecond)
		}
	}
	keys := evaluate[[]float64](p, "keys")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(inLoading, "longest-task-in-loading-ms")
	b.ReportMetric(evaluate[float64](p, longestTask), "longest-task-ms")
	b.ReportMetric(quantileOf(keys, 0.5), "key-median-ms")
	b.ReportMetric(quantileOf(keys, 0.99), "key-p99-ms")
}
