package queue_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue"
)

// authority takes outside work to be a service if its id says so.
type authority struct {
	gaps    []queue.Gap
	follows bool
}

func (a *authority) Decides() bool { return !a.follows }

func (a *authority) Gaps(string) []queue.Gap { return a.gaps }
func (*authority) Lasts(id string) bool      { return strings.HasPrefix(id, "service") }

// ruled is a machine under an authority.
type ruled struct {
	*queue.Machine
	authority
	t         *testing.T
	scheduler *berth.Scheduler
	turns     uint64
}

func newRuled(t *testing.T, config string, candidates ...berth.Candidate) *ruled {
	s, err := berth.New(t.Context(), parse(t, config))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	require.NoError(t, s.Put(candidates...))
	r := &ruled{t: t, scheduler: s}
	r.Machine, err = s.NewMachine(queue.Options{Authority: &r.authority})
	require.NoError(t, err)
	return r
}

func oneOn(nodes ...string) (placements []berth.Placement) {
	for _, name := range nodes {
		placements = append(placements, berth.Placement{Candidate: name, Count: 1})
	}
	return placements
}

func (r *ruled) assume(k work, state queue.State, nodes ...string) {
	r.turns++
	record := queue.Record{ID: k.ID, State: state, Request: &k.Request, Turn: queue.LeastAssumedTurn + r.turns, Arrived: epoch, Since: epoch}
	require.NoError(r.t, r.Assume(epoch, record, oneOn(nodes...)))
}

func (r *ruled) outside(k work, node string) {
	require.NoError(r.t, r.scheduler.Restore(berth.Reservation{Request: k.Request, Placements: oneOn(node), Outside: true}))
}

// advance returns the events since the last call.
func (r *ruled) advance(after time.Duration) (story []string) {
	require.NoError(r.t, r.Advance(r.t.Context(), epoch.Add(after), nil))
	for _, e := range r.TakeStep(epoch.Add(after)).Events {
		story = append(story, string(e.Kind)+" "+e.Request)
	}
	return story
}

const preempting = "[queues.default]\npreempt = ['lower-priority']\n"

func TestUnderAnAuthorityAVictimKeepsItsRoomUntilItIsSaidToBeGone(t *testing.T) {
	r := newRuled(t, preempting, node("n", 4))
	r.assume(gpus("low", 4), queue.StatePlaced, "n")
	r.assume(gpus("high", 4).priority(1), queue.StateWaiting)
	assert.Equal(t, []string{"placed low", "waiting high", "preempted low"}, r.advance(0))
	assert.Equal(t, "n", r.Promised()["high"][0].Candidate)
	assert.Empty(t, r.advance(time.Hour))

	r.assume(gpus("low", 4), queue.StateWaiting)
	assert.Equal(t, []string{"waiting low", "placed high"}, r.advance(time.Hour))
}

func TestWorkThatIsStoppingAnywaySparesOtherVictims(t *testing.T) {
	r := newRuled(t, preempting, node("a", 4), node("b", 4))
	r.assume(gpus("stopping", 4).priority(5), queue.StatePreempted, "a")
	r.assume(gpus("cheap", 4), queue.StatePlaced, "b")
	r.assume(gpus("high", 4).priority(1), queue.StateWaiting)
	assert.Equal(t, []string{"placed stopping", "placed cheap", "waiting high"}, r.advance(0))
	assert.Equal(t, "a", r.Promised()["high"][0].Candidate)
}

func TestAMachineThatOnlyFollowsDoesNotGuessWhyNobodyIsPreempted(t *testing.T) {
	r := newRuled(t, preempting, node("n", 4))
	r.follows = true
	r.assume(gpus("low", 4), queue.StatePlaced, "n")
	r.assume(gpus("high", 4).priority(1), queue.StateWaiting)
	status, err := r.Explain(t.Context(), epoch, "high")
	require.NoError(t, err)
	assert.Equal(t, "0 of 1 candidates fit: 1 insufficient gpu; only the replica that leads knows of promises and preemptions", status.Reason)
}

func TestAnAssumptionThatFailsChangesNothing(t *testing.T) {
	r := newRuled(t, "", node("n", 4))
	r.assume(gpus("runs", 4), queue.StatePlaced, "n")
	r.advance(0)
	record, _ := r.Record(epoch, "runs")
	require.ErrorIs(t, r.Assume(epoch, *record, oneOn("gone")), berth.ErrNotFound)
	assert.Empty(t, r.advance(0))
	assert.Len(t, r.scheduler.Reservations("n", berth.Page{}), 1)
}

func TestTheAuthoritySaysWhichGapsToFill(t *testing.T) {
	r := newRuled(t, "", node("a", 1), node("b", 1), node("c", 1))
	var filled []engine.Placement
	r.gaps = []queue.Gap{{
		Choices: []engine.Request{gpus("gang", 1).on("a").Request, gpus("gang", 1).on("c").Request},
		Filled:  func(p []engine.Placement) { filled = p },
	}}
	r.assume(gpus("gang", 1).times(2), queue.StateDegraded, "a")
	assert.Equal(t, []string{"placed gang", "degraded gang", "repaired gang"}, r.advance(0))
	require.Len(t, filled, 1)
	assert.Equal(t, "c", filled[0].Candidate)
}

func TestOutsideWorkIsInNoQueueAndOnlyWorkThatEndsIsWaitedFor(t *testing.T) {
	r := newRuled(t, preempting+"limit = { gpu = 4 }", node("a", 4), node("b", 4))
	r.outside(gpus("service", 1), "a")
	r.outside(gpus("batch", 1), "b")
	r.assume(gpus("large", 4).priority(1), queue.StateWaiting)
	assert.Equal(t, []string{"waiting large"}, r.advance(0))
	assert.Equal(t, "b", r.Promised()["large"][0].Candidate)
	assert.Empty(t, r.Queues(epoch)[0].Used)

	r.outside(gpus("service too", 1), "b")
	r.advance(0)
	assert.Empty(t, r.Promised())
	status, err := r.Status(epoch, "large")
	require.NoError(t, err)
	assert.Contains(t, status.Reason, "it would not fit even if only the services were running")

	require.NoError(t, r.scheduler.Release("service too"))
	assert.Empty(t, r.advance(0))
	assert.Equal(t, "b", r.Promised()["large"][0].Candidate)
	require.NoError(t, r.scheduler.Release("batch"))
	assert.Equal(t, []string{"placed large"}, r.advance(0))
}

func TestNoRoomIsSaidToBePromisedToARequestThatWaitsUnderALimit(t *testing.T) {
	r := newRuled(t, "[queues.default]\nlimit = { gpu = 4 }", node("a", 4), node("b", 4))
	r.assume(gpus("runs", 4), queue.StatePlaced, "a")
	r.assume(gpus("next", 4), queue.StateWaiting)
	assert.Equal(t, []string{"placed runs", "waiting next"}, r.advance(0))
	assert.Empty(t, r.Promised())
}

func TestARequestThatNeverPreemptsWaits(t *testing.T) {
	patient := gpus("patient", 4).priority(1)
	patient.NeverPreempts = true
	w := newWorld(t, preempting, node("n", 4)).submit(gpus("low", 4).lasting(100), patient)
	assert.Contains(t, w.status("patient").Reason, "it asks never to preempt")
	assert.Equal(t, "low 0, patient 100", w.runToEnd().starts())
	assert.Empty(t, w.victims())
}
