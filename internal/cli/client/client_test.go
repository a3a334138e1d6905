package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/queue"
)

// e2e/client_test.go has the tests against a real daemon. The servers here do what no daemon does on demand.

func TestServerAddresses(t *testing.T) {
	for given, want := range map[string]string{
		"berth:81": "http://berth:81", "berth": "http://berth:7070", ":81": "http://127.0.0.1:81", "[::1]": "http://[::1]:7070",
		"https://berth/": "https://berth", "HTTP://proxy/berth/": "http://proxy/berth",
	} {
		got, err := serverURL(given, false)
		assert.NoError(t, err)
		assert.Equal(t, want, got)
	}
	got, err := serverURL("berth:81", true)
	assert.NoError(t, err)
	assert.Equal(t, "https://berth:81", got)

	for _, given := range []string{"", "ftp://berth", "berth:port", "http://", "berth?x", "me:secret@berth"} {
		_, err := serverURL(given, false)
		require.Error(t, err, given)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestTheDefaultServerIsWhereADaemonListens(t *testing.T) {
	config, err := berth.ParseConfig(strings.NewReader("[profiles.default]"), "berth.toml")
	require.NoError(t, err)
	assert.Equal(t, DefaultServer, config.Server.Listen)
}

func clientOf(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	c, err := New(Settings{Server: server.URL, Timeout: time.Minute})
	require.NoError(t, err)
	return c
}

func TestAStreamThatBreaksInsideAnEventGoesOnBeforeIt(t *testing.T) {
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, map[string]string{
			"":  "id: 4\n\n: alive\n\n",
			"4": "id: 5\ndata: {\"seq\":5}\n\nid: 6\ndata: {\"se",
			"5": "id: 6\r\ndata: {\"seq\":6}\r\n\r\nid: 7\ndata: {\"seq\":7}\n",
			"6": "id: 7\ndata: {\"seq\":7}\n\n",
		}[r.URL.Query().Get("after")])
	})
	var seen []uint64
	enough := errors.New("enough")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := c.Follow(ctx, &Follower{Connected: func() {}, Lost: func() {}, Event: func(e Item[queue.Event]) error {
		if seen = append(seen, e.Value.Seq); e.Value.Seq == 7 {
			return enough
		}
		return nil
	}})
	assert.ErrorIs(t, err, enough)
	assert.Equal(t, []uint64{5, 6, 7}, seen)
}

func TestAListKeepsUnknownFieldsAndStaysOnItsServer(t *testing.T) {
	var strayCalls atomic.Int64
	other := clientOf(t, func(http.ResponseWriter, *http.Request) { strayCalls.Add(1) })
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Query().Get("after") == "" {
			fmt.Fprintf(w, `{"items": [{"id": "a", "new": 12345678901234567890}], "next": "%s/v1/candidates?after=a"}`, other.server)
		} else {
			fmt.Fprint(w, `{"items": [{"id": "<b>"}], "next": "", "total": 2}`)
		}
	})
	list, err := c.Candidates(t.Context())
	require.NoError(t, err)
	text, err := list.MarshalJSON()
	require.NoError(t, err)
	assert.JSONEq(t, `{"items": [{"id": "a", "new": 12345678901234567890}, {"id": "<b>"}], "next": "", "total": 2}`, string(text))
	assert.Contains(t, string(text), "12345678901234567890", "a number keeps its digits")
	assert.Zero(t, strayCalls.Load())
}

func TestAListThatLeadsNoFurtherEnds(t *testing.T) {
	c := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"items": [{"id": "a"}], "next": "/v1/candidates?after=a"}`)
	})
	_, err := c.Candidates(t.Context())
	assert.ErrorContains(t, err, "leads no further")
}

func TestStatusDoesWithoutThePartsThatADaemonLacks(t *testing.T) {
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		refuse := func(status int, detail string) {
			w.Header().Set("Content-Type", "application/problem+json")
			w.WriteHeader(status)
			fmt.Fprintf(w, `{"detail": %q}`, detail)
		}
		w.Header().Set("Content-Type", "application/json")
		switch r.URL.Path {
		case "/readyz":
			fmt.Fprint(w, `{"status": "ok"}`)
		case "/v1/plugins":
			fmt.Fprint(w, `{"items": [], "rollback": {"automatic": true, "cause": "it kept failing"}}`)
		case "/v1/cluster":
			refuse(http.StatusConflict, "Kubernetes holds the state, and every replica serves")
		case "/v1/queues":
			refuse(http.StatusTooManyRequests, "try again later")
		default:
			refuse(http.StatusNotFound, "there is no such route; /openapi.json lists them")
		}
	})
	s, err := c.Status(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"a rollback is in force, so the files on disk are not live: it kept failing"}, s.Problems)
	assert.Len(t, s.Unavailable, 4)
	assert.Equal(t, []string{"queues"}, s.Failed)
}
