package queue_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
)

var epoch = time.Unix(1_800_000_000, 0).UTC()

const profiles = `
[profiles.default]
filters = [{ plugin = "builtin:label-selector" }, { plugin = "builtin:spread" }]
scorers = [{ plugin = "builtin:most-allocated" }, { plugin = "builtin:metric", config = { metric = "tiebreak" }, weight = 0.0001 }]

[profiles.shared]
filters = [{ plugin = "builtin:devices", config = { mix = [{ devices = { gpu = 1 } }] } }]
scorers = [{ plugin = "builtin:metric", config = { metric = "tiebreak" } }]

[profiles.racks]
picker = { plugin = "builtin:topology", config = { levels = ["rack"] } }
`

// A world is a machine on a clock of its own, and the owners of its requests.
// An owner releases its work when that has run for its duration, or when it has been told to stop.
type world struct {
	*queue.Machine
	scheduler *berth.Scheduler
	t         require.TestingT
	config    string
	now       time.Time

	// stopsAfter is how long an owner takes to stop preempted work. If it is 0, owners don't listen.
	stopsAfter time.Duration
	requests   map[string]work
	ends       map[string]time.Time

	events []queue.Event
	saved  queue.Saved
	// attempts counts the real cycles.
	attempts int
	// afterStep, if set, is called after each single thing that the machine does, with its events.
	afterStep func([]queue.Event)
}

func newWorld(t require.TestingT, config string, candidates ...berth.Candidate) *world {
	w := &world{t: t, config: config, now: epoch, requests: map[string]work{}, ends: map[string]time.Time{}}
	w.saved.Records = map[string]*queue.Record{}
	w.open(engine.Exchange{Put: candidates})
	return w
}

func parse(t require.TestingT, config string) berth.Config {
	parsed, err := berth.ParseConfig(strings.NewReader(config+profiles), "berth.toml")
	require.NoError(t, err)
	return parsed
}

func (w *world) open(state engine.Exchange) {
	var err error
	config := parse(w.t, w.config)
	config.CacheDir = plugintest.CacheDir()
	w.scheduler, err = berth.New(context.Background(), config, berth.WithBuiltin(coolFilter), berth.WithBuiltin(ownZoneFilter), berth.WithBuiltin(plainGPUsAllocator),
		berth.WithSeed(1), berth.WithClock(func() time.Time { return w.now }))
	require.NoError(w.t, err)
	require.NoError(w.t, w.scheduler.Exchange(state))
	w.Machine, err = w.scheduler.NewMachine(queue.Options{Saved: w.saved, Place: func(ctx context.Context, r engine.Request, o ...engine.Option) (engine.Decision, error) {
		w.attempts++
		return w.scheduler.Schedule(ctx, r, o...)
	}})
	require.NoError(w.t, err)
}

func (w *world) close() { require.NoError(w.t, w.scheduler.Close()) }

// restart replaces the scheduler and the machine by new ones, which know only what could have been stored as JSON.
func (w *world) restart() {
	w.takeStep()
	var stored struct {
		Snapshot *engine.Snapshot
		Saved    queue.Saved
	}
	stored.Snapshot, stored.Saved = w.scheduler.Snapshot(), w.saved
	text, err := json.Marshal(stored)
	require.NoError(w.t, err)
	stored.Snapshot, stored.Saved = nil, queue.Saved{}
	require.NoError(w.t, json.Unmarshal(text, &stored))
	w.close()
	w.saved = stored.Saved
	w.open(engine.Exchange{Put: sortedValues(stored.Snapshot.Candidates), Restore: sortedValues(stored.Snapshot.Reservations)})
}

func sortedValues[V any](m map[string]V) (values []V) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

func (w *world) takeStep() []queue.Event {
	step := w.TakeStep(w.now)
	w.saved.Seq = step.Seq
	for id, record := range step.Records {
		if w.saved.Records[id] = record; record == nil {
			delete(w.saved.Records, id)
		}
	}
	for _, e := range step.Events {
		switch e.Kind {
		case queue.EventPlaced:
			if runs := w.requests[e.Request].runs; runs > 0 {
				w.ends[e.Request] = w.now.Add(runs)
			}
		case queue.EventPreempted:
			if delete(w.ends, e.Request); w.stopsAfter > 0 {
				w.ends[e.Request] = w.now.Add(w.stopsAfter)
			}
		case queue.EventWaiting, queue.EventReleased, queue.EventExpired:
			delete(w.ends, e.Request)
		}
	}
	w.events = append(w.events, step.Events...)
	return step.Events
}

// settle lets the machine do all that it can at the present time.
func (w *world) settle() {
	for rounds := 0; ; rounds++ {
		require.Less(w.t, rounds, 100_000, "the machine never comes to rest")
		require.NoError(w.t, w.Advance(context.Background(), w.now, func() bool { return w.afterStep != nil }))
		if events := w.takeStep(); w.afterStep != nil {
			w.afterStep(events)
		}
		if next, found := w.NextDeadline(); !found || next.After(w.now) {
			return
		}
	}
}

// nextMoment returns the zero time if nothing more will happen.
func (w *world) nextMoment() (next time.Time) {
	deadline, _ := w.NextDeadline()
	expiry, _ := w.scheduler.NextExpiry()
	for _, t := range append(slices.Collect(maps.Values(w.ends)), deadline, expiry) {
		if !t.IsZero() && (next.IsZero() || t.Before(next)) {
			next = t
		}
	}
	return next
}

// moveTo lets time pass. It ends the work that is due at the very end, but places nothing then.
func (w *world) moveTo(seconds float64) {
	goal := epoch.Add(time.Duration(seconds * float64(time.Second)))
	for w.now.Before(goal) {
		w.settle()
		if w.now = cmp.Or(w.nextMoment(), goal); w.now.After(goal) {
			w.now = goal
		}
		w.endWhatIsDue()
	}
}

func (w *world) endWhatIsDue() {
	w.scheduler.Expire()
	for _, id := range slices.Sorted(maps.Keys(w.ends)) {
		if !w.ends[id].After(w.now) {
			delete(w.ends, id)
			_ = w.scheduler.Release(id) // it may have lost its room at this very moment
		}
	}
}

func (w *world) at(seconds float64) *world {
	w.moveTo(seconds)
	w.settle()
	return w
}

func (w *world) runToEnd() *world {
	for w.settle(); !w.nextMoment().IsZero(); w.settle() {
		require.Less(w.t, len(w.events), 1_000_000, "the run never ends")
		w.now = w.nextMoment()
		w.endWhatIsDue()
	}
	return w
}

// A work is a request, and how long it runs. With no duration it runs for ever.
type work struct {
	berth.Request
	runs time.Duration
}

func gpus(id string, n int64) work {
	return work{Request: berth.Request{ID: id, Demand: berth.Resources{"gpu": berth.Units(n)}}}
}

// lasting gives work a duration, and an estimate that is true.
func (k work) lasting(seconds int) work { return k.running(seconds).estimated(seconds) }

func (k work) running(seconds int) work { k.runs = time.Duration(seconds) * time.Second; return k }
func (k work) in(queue string) work     { k.Queue = queue; return k }
func (k work) priority(p int) work      { k.Priority = p; return k }
func (k work) times(members int) work   { k.Count = members; return k }
func (k work) exempt() work             { k.Preemptible = new(false); return k }
func (k work) on(ids ...string) work    { k.Only = ids; return k }

func (k work) estimated(seconds int) work {
	k.Estimate = berth.Duration(time.Duration(seconds) * time.Second)
	return k
}

func (k work) labelled(key, value string) work {
	k.Labels = map[string]string{key: value}
	return k
}

func (k work) with(key, spec string) work {
	k.Spec = map[string]json.RawMessage{key: json.RawMessage(spec)}
	return k
}

func (k work) inOneRack() work {
	k.Profile = "racks"
	return k.with("topology", `{"mode": "required", "level": "rack"}`)
}

// ledBy makes the members workers, and gives them a leader with a demand.
func (k work) ledBy(resource string, units int64) work {
	k.Roles = []berth.Role{
		{Name: "leader", Count: 1, Demand: berth.Resources{resource: berth.Units(units)}},
		{Name: "worker", Count: k.Members(), Demand: k.Demand},
	}
	k.Count, k.Demand = 0, nil
	return k
}

// onDevices is work that asks for its GPUs through spec.devices.
func onDevices(id string, amount float64) work {
	return work{Request: berth.Request{ID: id, Profile: "shared", Demand: berth.Resources{}}}.with("devices", fmt.Sprintf(`{"gpu": %v}`, amount))
}

func deviceNode(id string, gpus int) berth.Candidate {
	c := berth.Candidate{ID: id, Capacity: berth.Resources{}, Labels: map[string]string{}}
	for i := range gpus {
		c.Capacity[fmt.Sprint("gpu/", i)] = berth.Units(1)
	}
	return c
}

func (w *world) add(k work) {
	w.requests[k.ID] = k
	require.NoError(w.t, w.Submit(w.now, k.Request))
}

// submit lets the machine settle after each request.
func (w *world) submit(all ...work) *world {
	for _, k := range all {
		w.add(k)
		w.settle()
	}
	return w
}

func (w *world) status(id string) queue.Status {
	status, err := w.Explain(context.Background(), w.now, id)
	require.NoError(w.t, err)
	return status
}

func (w *world) list(state queue.State) []queue.Status {
	statuses, err := w.List(w.now, queue.Filter{State: state}, berth.Page{})
	require.NoError(w.t, err)
	return statuses
}

// lastingState leaves out the two fields that are worked out afresh.
func (w *world) lastingState() string {
	statuses := w.list("")
	for i := range statuses {
		statuses[i].Reason, statuses[i].ExpectedStart = "", time.Time{}
	}
	return asJSON(w.t, statuses) + asJSON(w.t, w.Queues(w.now))
}

// story tells the events of some kinds, as in "a 0, b 10". An event's kind is told if several are asked for.
func (w *world) story(kinds ...queue.EventKind) string {
	var lines []string
	for _, e := range w.events {
		if slices.Contains(kinds, e.Kind) {
			kind := ""
			if len(kinds) > 1 {
				kind = string(e.Kind) + " "
			}
			lines = append(lines, fmt.Sprintf("%s%s %v", kind, e.Request, e.Time.Sub(epoch).Seconds()))
		}
	}
	return strings.Join(lines, ", ")
}

func (w *world) starts() string  { return w.story(queue.EventPlaced) }
func (w *world) victims() string { return w.story(queue.EventPreempted) }

func node(id string, gpus int64, labels ...string) berth.Candidate {
	c := berth.Candidate{ID: id, Capacity: berth.Resources{"gpu": berth.Units(gpus)}, Labels: map[string]string{}}
	for pair := range slices.Chunk(labels, 2) {
		c.Labels[pair[0]] = pair[1]
	}
	return c
}

func backfill(kind string) string { return fmt.Sprintf("[queueing]\nbackfill = %q\n", kind) }

func asJSON(t require.TestingT, value any) string {
	text, err := json.MarshalIndent(value, "", " ")
	require.NoError(t, err)
	return string(text)
}
