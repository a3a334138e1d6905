// Package extender answers kube-scheduler's calls: filter, prioritize and preempt.
package extender

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/guard"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
)

// maxBody has room for a few thousand whole nodes.
const maxBody = 64 << 20

// wireFormat is that of encoding/json, which kube-scheduler uses, without its slow first pass over a body.
var wireFormat = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))

// An Extender is the handler of its own port.
type Extender struct {
	Mirror *mirror.Mirror
	Events *events.Recorder
	Access *guard.Access
	Logger hclog.Logger
	// Shortlist, unless it is 0, is the most nodes that a filter passes.
	Shortlist int
	// Ignored has the resources that no pod is taken to need.
	Ignored []string
	// Decided, if set, is told the outcome of each filter.
	Decided func(engine.DecisionEvent)
	// Responded is told each response's verb and status.
	Responded func(verb string, status int)

	bodies     guard.Bodies
	recent     recent
	wholeNodes sync.Once
	failureLog rate.Sometimes
}

// Handler returns the handler of every verb.
func (e *Extender) Handler() http.Handler {
	e.bodies.Limit, e.failureLog.Interval = maxBody, 10*time.Second
	mux := http.NewServeMux()
	mux.Handle("POST /filter", handle(e, "filter", e.filter))
	mux.Handle("POST /prioritize", handle(e, "prioritize", e.prioritize))
	mux.Handle("POST /preempt", handle(e, "preempt", e.preempt))
	return mux
}

func handle[Args, Result any](e *Extender, verb string, answer func(context.Context, *Args) (Result, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var args Args
		var result Result
		err := e.read(w, r, func(body []byte) error { return json.Unmarshal(body, &args, wireFormat) })
		if err == nil {
			result, err = answer(r.Context(), &args)
		}
		var body []byte
		if err == nil {
			body, err = json.Marshal(result, wireFormat)
		}
		status := http.StatusOK
		if err == nil {
			// kube-scheduler reads no further than the JSON's end, and keeps
			// its connection only if that is known to be the body's end too.
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(body) // it fails only if the client has gone
		} else {
			status = http.StatusInternalServerError
			if refusal, ok := errors.AsType[*guard.Refusal](err); ok {
				status = refusal.Status
			}
			e.logFailure(verb, err)
			http.Error(w, err.Error(), status)
		}
		e.Responded(verb, status)
	}
}

// logFailure is needed as kube-scheduler drops the body of a failure.
func (e *Extender) logFailure(verb string, err error) {
	e.failureLog.Do(func() { e.Logger.Warn("a call of the extender failed", "verb", verb, "error", err) })
}

func (e *Extender) read(w http.ResponseWriter, r *http.Request, decode func([]byte) error) error {
	if err := e.Access.Admit(r); err != nil {
		return err
	}
	if !e.Mirror.Synced() {
		return &guard.Refusal{Status: http.StatusServiceUnavailable, Reason: "the cluster has not been read yet"}
	}
	body, err := e.bodies.Read(w, r)
	defer e.bodies.Release(body)
	if refusal, ok := errors.AsType[*guard.Refusal](err); ok && refusal.Status == http.StatusRequestEntityTooLarge {
		refusal.Reason = fmt.Sprintf("the body is over the limit of %d MiB; set nodeCacheCapable: true", maxBody>>20)
	}
	if err != nil {
		return err
	}
	if err := decode(body); err != nil {
		return malformed("the body is not what kube-scheduler sends: " + err.Error())
	}
	return nil
}

func malformed(reason string) error {
	return &guard.Refusal{Status: http.StatusBadRequest, Reason: reason}
}

func (e *Extender) warnOfWholeNodes() {
	e.wholeNodes.Do(func() {
		e.Logger.Warn("kube-scheduler sends whole nodes, which is slow and makes its own scorers see them as empty; set nodeCacheCapable: true")
	})
}
