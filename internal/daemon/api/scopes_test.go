package api

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth"
)

// TestEveryRouteAgainstEveryScope in e2e calls the routes of a real daemon with each kind of token.
func TestEveryRouteHasAScope(t *testing.T) {
	for _, r := range routes {
		possible := []berth.Scope{forSubmit, forCandidates, forAdmin}
		if strings.HasPrefix(r.pattern, "GET ") {
			possible = []berth.Scope{forAnyone, forRead, forAdmin}
		}
		assert.Contains(t, possible, r.scope, r.pattern)
	}
}

func TestARouteWithoutAScopeIsRefused(t *testing.T) {
	forgotten := route{pattern: "GET /new", kind: view, handle: func(*server, call) error { return nil }}
	w := httptest.NewRecorder()
	err := new(server).serve(forgotten, call{Request: httptest.NewRequest(http.MethodGet, "/new", nil), w: w}, w)
	assert.ErrorContains(t, err, "GET /new has no scope")
}
