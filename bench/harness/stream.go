package harness

import (
	"context"

	"github.com/berth-scheduler/berth"
)

// A Stream is Berth's [Side] for a series of requests. It reserves on the clock
// and releases off it.
type Stream struct {
	Scheduler *berth.Scheduler
	// Request and Decision are the latest of each.
	Request  berth.Request
	Decision berth.Decision

	ctx    context.Context
	next   func() berth.Request
	window Window[string]
}

// NewStream draws requests from next, and keeps the latest held of them reserved.
func NewStream(ctx context.Context, s *berth.Scheduler, held int, next func() berth.Request) *Stream {
	return &Stream{Scheduler: s, ctx: ctx, next: next, window: Window[string]{Size: held}}
}

// Prepare implements [Side].
func (s *Stream) Prepare() error {
	s.Request = s.next()
	return s.window.Trim(s.Scheduler.Release)
}

// Decide implements [Side].
func (s *Stream) Decide() (err error) {
	s.Decision, err = Place(s.ctx, s.Scheduler, s.Request)
	s.window.Add(s.Request.ID)
	return err
}
