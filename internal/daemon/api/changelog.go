package api

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/internal/diagnostics/lograte"
	"github.com/berth-scheduler/berth/internal/guard"
)

// A change is what the log says of a call to a route that needs more than the scope read.
// It begins as a notable change to the id in the path, and the handler corrects that.
type change struct {
	kind changeKind
	id   string
	// These count candidates: all those of a call that has several, and those whose cordon changed.
	count, cordoned, uncordoned int
}

func (c *change) countCordon(cordoned bool) {
	if cordoned {
		c.cordoned++
	} else {
		c.uncordoned++
	}
}

// fields returns the keys and values for the log. It leaves out those that say nothing.
func (c *change) fields() (fields []any) {
	if c.id != "" {
		fields = append(fields, "id", hclog.Quote(fmt.Sprintf("%.300s", c.id)))
	}
	addCount := func(key string, count int) {
		if count > 0 {
			fields = append(fields, key, count)
		}
	}
	addCount("count", c.count)
	addCount("cordoned", c.cordoned)
	addCount("uncordoned", c.uncordoned)
	return fields
}

// A changeKind says how much a change matters to the reader of the log.
type changeKind int

const (
	notable changeKind = iota // what an operator does, such as a cordon
	traffic                   // what programs do many times a second, such as a placement
	upkeep                    // a heartbeat, a report or a renewal
	none                      // nothing has changed, as in a dry run
)

// A changeLog says which token changed what, and which was refused.
type changeLog struct {
	logger   hclog.Logger
	access   *guard.Access
	refusals *lograte.Log
	// limited has a limit for each route, so that many cancellations cannot hide a cordon.
	limited map[string]*lograte.Log
}

func newChangeLog(logger hclog.Logger, access *guard.Access) *changeLog {
	l := &changeLog{logger: logger, access: access, refusals: lograte.New(logger.With("about", "refused calls")), limited: map[string]*lograte.Log{}}
	for _, r := range routes {
		l.limited[r.pattern] = lograte.New(logger.With("route", r.pattern))
	}
	return l
}

// record logs the change of a call that has ended with an error, or with nil.
func (l *changeLog) record(r route, c call, err error) {
	if c.change.kind == none || err != nil && !mayHaveChanged(err) {
		return
	}
	// Named tokens show that the operator wants to know who does what. Without them, the log stays short.
	logsAll, level := l.access.HasNamedTokens(), hclog.Info
	if c.change.kind == upkeep || c.change.kind == traffic && !logsAll {
		level = hclog.Debug
	}
	if level < l.logger.GetLevel() {
		return
	}
	fields := append([]any{"token", c.token.Name}, c.change.fields()...)
	if err != nil {
		fields = append(fields, "error", hclog.Quote(err.Error()))
	}
	if logsAll || level == hclog.Debug {
		l.logger.Log(level, "change", append([]any{"route", r.pattern}, fields...)...)
	} else {
		l.limited[r.pattern].Line(level, "change", fields...)
	}
}

// mayHaveChanged reports whether a call may have had an effect in spite of its error. That is so if
// its client left or its write is in doubt, and for a refused reload, which still applies the tokens.
func mayHaveChanged(err error) bool {
	if refusal, ok := errors.AsType[*guard.Refusal](err); ok {
		return refusal.Status == http.StatusUnprocessableEntity
	}
	return statusOf(err) == http.StatusServiceUnavailable
}

// refusal logs why a token may not make a call, and returns that error. It does nothing with nil.
func (l *changeLog) refusal(c call, err error) error {
	if err != nil {
		l.refusals.Line(hclog.Warn, "call refused", "token", c.token.Name, "route", c.Pattern, "reason", err.Error())
	}
	return err
}
