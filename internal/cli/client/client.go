// Package client calls the daemon's HTTP API for the command line. Each of its errors is
// written for a person, and says what to do.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/internal/guard"
	"github.com/berth-scheduler/berth/internal/input"
)

const (
	defaultHost = "127.0.0.1"
	defaultPort = "7070"
	// DefaultServer is where a daemon listens unless its configuration says otherwise.
	DefaultServer = defaultHost + ":" + defaultPort
)

// maxAnswer limits one answer or event, in bytes, so that a server that never stops cannot fill the memory.
const maxAnswer = 256 << 20

// Settings say which daemon to call, and how.
type Settings struct {
	// Server is a URL, or a host with or without a port. Without a scheme, it is https if there is a CAFile, and otherwise http.
	Server string
	// TokenFile and CAFile may be empty.
	TokenFile, CAFile string
	// Timeout limits each call. A call that asks the daemon to wait gets that time on top.
	Timeout time.Duration
}

// A Client calls one daemon. It is safe for concurrent use.
type Client struct {
	// server is a URL with no slash at its end.
	server           string
	token, tokenFile string
	timeout          time.Duration
	http             *http.Client
}

// New checks the settings, and reads the files that they name. It doesn't call the daemon.
func New(s Settings) (*Client, error) {
	server, err := serverURL(s.Server, s.CAFile != "")
	if err != nil {
		return nil, err
	}
	if s.Timeout <= 0 {
		return nil, fmt.Errorf("--timeout is %v; want more than 0, such as 30s", s.Timeout)
	}
	token := guard.Key{Setting: "--token-file or BERTH_TOKEN_FILE", Path: s.TokenFile}
	if err := token.Refresh(); err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if transport.TLSClientConfig, err = input.ClientTLS("--ca-file or BERTH_CA_FILE", s.CAFile); err != nil {
		return nil, err
	}
	// The daemon never redirects. Following a redirect could send the token to another host.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{
		server: server, token: token.Text(), tokenFile: s.TokenFile, timeout: s.Timeout,
		http: &http.Client{Transport: transport, CheckRedirect: stay},
	}, nil
}

func serverURL(given string, hasCA bool) (string, error) {
	text := strings.TrimSpace(given)
	hasScheme := strings.Contains(text, "://")
	switch {
	case !hasScheme && hasCA:
		text = "https://" + text
	case !hasScheme:
		text = "http://" + text
	}
	u, err := url.Parse(text)
	switch {
	case strings.Contains(text, "@"): // the message must not repeat a password
		return "", errors.New("the server's address has a user name; leave that out, and give a token with --token-file")
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Host == "", strings.ContainsAny(text, "?#"):
		return "", fmt.Errorf("the server is %.100q; give --server HOST:PORT, or a URL such as https://berth.example:7070", given)
	case strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/ui"):
		return "", fmt.Errorf("the server is %.100q, which is the web view; leave out /ui", given)
	case u.Hostname() == "":
		u.Host = net.JoinHostPort(defaultHost, u.Port())
	case !hasScheme && u.Port() == "":
		u.Host = net.JoinHostPort(u.Hostname(), defaultPort)
	}
	return strings.TrimRight(u.String(), "/"), nil
}

// Server returns the daemon's URL.
func (c *Client) Server() string { return c.server }

// A call is one HTTP request.
type call struct {
	// path is already escaped, as by [pathOf].
	method, path string
	query        url.Values
	body         []byte
	// wait is how long the daemon is asked to hold the call.
	wait time.Duration
	// ifMissing is the advice for a 404.
	ifMissing string
}

// pathOf returns the path of one item of a collection.
func pathOf(collection, id string) string {
	if id == "." || id == ".." { // a server would take these for steps between folders
		return collection + "/" + strings.Repeat("%2E", len(id))
	}
	return collection + "/" + url.PathEscape(id)
}

// open sends a call, and returns the answer if its status is 2xx. The caller closes the body.
func (c *Client) open(ctx context.Context, to call) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, to.method, c.server+to.path, bytes.NewReader(to.body))
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = to.query.Encode()
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	switch {
	case to.method == http.MethodPatch:
		request.Header.Set("Content-Type", "application/merge-patch+json")
	case to.body != nil:
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.noAnswer(ctx, to, err)
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, c.refusal(to, response)
	}
	return response, nil
}

// fetch makes a call whose answer is a JSON object. The object must have a certain key, which tells it from another server's JSON.
func fetch[T any](ctx context.Context, c *Client, to call, key string) (answer Item[T], _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout+to.wait, errTimeout)
	defer cancel()
	response, err := c.open(ctx, to)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if mediaType(response) != "application/json" {
		return answer, c.notBerth(response)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return answer, c.noAnswer(ctx, to, err)
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(body, &fields) != nil || fields[key] == nil {
		return answer, c.notBerth(response)
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return answer, fmt.Errorf("the answer of %s cannot be read (%w); use a berth of the daemon's version", c.server, err)
	}
	return answer, nil
}

// send makes a call whose answer has no body.
func (c *Client) send(ctx context.Context, to call) error {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, errTimeout)
	defer cancel()
	response, err := c.open(ctx, to)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusNoContent {
		return c.notBerth(response)
	}
	return nil
}

func mediaType(response *http.Response) string {
	name, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return name
}

// pause waits before another try. It returns an error if the context ends first.
func pause(ctx context.Context) error {
	const length = 500 * time.Millisecond
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(length):
		return nil
	}
}
