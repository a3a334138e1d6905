package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

type webBrowser struct{ ctx context.Context }

// startChromium starts a browser that ends with the test.
func startChromium(t testing.TB) webBrowser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(plugintest.Tool(t, "chromium")), chromedp.WindowSize(1400, 900), chromedp.DisableGPU, chromedp.StartTimeout(plugintest.Patience),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	browser, closeBrowser := chromedp.NewContext(allocator)
	t.Cleanup(closeBrowser)
	require.NoError(t, chromedp.Do(browser))
	return webBrowser{browser}
}

// A tab shows the web view, and records what the page asks for and what it writes to the console.
type tab struct {
	t   testing.TB
	ctx context.Context

	mu       sync.Mutex
	requests []*network.Request
	errors   []string
}

// openTab opens an address in a window of its own. When the test ends, it checks that the page has only read, has called
// only its own origin, and has logged no error. The browser logs each failed call, so the test must name those that it expects.
func openTab(t testing.TB, browser webBrowser, address string, expectedFailures ...string) *tab {
	ctx, closeTab := chromedp.NewContext(browser.ctx, chromedp.WithNewWindow(true))
	p := &tab{t: t, ctx: ctx}
	own, err := url.Parse(address)
	require.NoError(t, err)
	t.Cleanup(func() {
		closeTab()
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, r := range p.requests {
			assert.Equal(t, "GET", r.Method, r.URL)
			assert.True(t, strings.HasPrefix(r.URL, "http://"+own.Host+"/"), "the page called %s", r.URL)
		}
		assert.Empty(t, slices.DeleteFunc(p.errors, func(text string) bool {
			return strings.HasPrefix(text, "Failed to load") && slices.ContainsFunc(expectedFailures, func(part string) bool { return strings.Contains(text, part) })
		}))
	})
	require.NoError(t, chromedp.Listen(ctx, p.record))
	p.do(chromedp.Navigate(address))
	return p
}

func (p *tab) record(event any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		p.requests = append(p.requests, e.Request)
	case *runtime.EventExceptionThrown:
		p.errors = append(p.errors, fmt.Sprintf("%s %+v", e.ExceptionDetails.Text, e.ExceptionDetails.Exception))
	case *runtime.EventConsoleAPICalled:
		p.errors = append(p.errors, fmt.Sprintf("console.%s was called", e.Type))
	case *log.EventEntryAdded:
		if e.Entry.Level == "error" {
			p.errors = append(p.errors, e.Entry.Text+" "+e.Entry.URL)
		}
	}
}

// called returns the addresses that the page has asked for, and that have some text in them.
func (p *tab) called(part string) (addresses []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.requests {
		if strings.Contains(r.URL, part) {
			addresses = append(addresses, r.URL)
		}
	}
	return addresses
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, plugintest.Patience)
	defer cancel()
	require.NoError(p.t, chromedp.Do(ctx, steps...))
}

func (p *tab) press(keys ...string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(strings.Join(keys, "")))
}

// search presses the key that goes to the search box, and types.
func (p *tab) search(text string) {
	p.t.Helper()
	// KeyEvent would type the slash even though the page has handled the key, which a keyboard does not.
	_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	require.NoError(p.t, err)
	p.press(text)
}

// evaluate returns the value of a script, or of the promise that it gives.
func evaluate[T any](p *tab, script string) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, plugintest.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	require.NoError(p.t, err, script)
	return value
}

func (p *tab) run(script string) {
	p.t.Helper()
	evaluate[chromedp.Void](p, script)
}

// quoted writes a text as a string of JSON, and so of JavaScript.
func quoted(text string) string {
	encoded, _ := json.Marshal(text) // a string always can be
	return string(encoded)
}

// await waits until a condition in JavaScript holds.
func (p *tab) await(condition string) {
	p.t.Helper()
	for began := time.Now(); !evaluate[bool](p, "Boolean("+condition+")"); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > plugintest.Patience {
			p.t.Fatalf("this never held: %s\nThe page at %s says:\n%.3000s", condition, p.address(), evaluate[string](p, "document.body.innerText"))
		}
	}
}

// see waits until each text is in some element that a selector finds.
func (p *tab) see(selector string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.await(fmt.Sprintf("[...document.querySelectorAll(%s)].some(e => e.textContent.includes(%s))", quoted(selector), quoted(text)))
	}
}

// count waits until a selector finds so many elements.
func (p *tab) count(selector string, want int) {
	p.t.Helper()
	p.await(fmt.Sprintf("document.querySelectorAll(%s).length === %d", quoted(selector), want))
}

// follow clicks the first link with a text.
func (p *tab) follow(text string) {
	p.t.Helper()
	link := fmt.Sprintf("[...document.links].find(a => a.textContent === %s)", quoted(text))
	p.await(link)
	p.run(link + ".click()")
}

func (p *tab) visit(fragment string) {
	p.t.Helper()
	p.run("location.hash = " + quoted(fragment))
}

func (p *tab) address() string {
	p.t.Helper()
	return evaluate[string](p, "location.href")
}

// cursor returns what a screen reader is told of the candidate that the arrow keys are on.
func (p *tab) cursor() string {
	p.t.Helper()
	return evaluate[string](p, "document.activeElement.ariaActiveDescendantElement.ariaLabel")
}
