package simulate_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input/trace"
	"github.com/berth-scheduler/berth/internal/simulate"
	"github.com/berth-scheduler/berth/queue"
)

func configWith(t *testing.T, tables string) berth.Config {
	config, err := berth.ParseConfig(strings.NewReader(profiles+"\n"+tables), "berth.toml")
	require.NoError(t, err)
	return config
}

func replayQueued(t *testing.T, tables, requests string, o simulate.Options) simulate.Result {
	_, cluster, asked := parse(t, `{"id": "n", "capacity": {"gpu": 4, "cpu": 100}}`, requests)
	o.Queue, o.Events = true, true
	s, err := simulate.New(t.Context(), configWith(t, tables), trace.FromRequests(asked).WithCandidates(cluster), o)
	require.NoError(t, err)
	defer s.Close()
	result, err := s.Run(t.Context(), func() {})
	require.NoError(t, err)
	return result
}

func storyOf(t *testing.T, p simulate.Profile) string {
	var lines []string
	for line := range strings.Lines(string(p.Events)) {
		var e struct {
			Event, Request, Profile string
			At                      float64
		}
		require.NoError(t, json.Unmarshal([]byte(line), &e))
		require.Equal(t, p.Profile, e.Profile)
		lines = append(lines, fmt.Sprint(e.Event, " ", e.Request, " ", e.At))
	}
	return strings.Join(lines, ", ")
}

func TestAVictimLeavesAtOnceAndRunsAgainFromItsStart(t *testing.T) {
	result := replayQueued(t, `
		[queues.lab]
		[queues.owner]
		parent = "lab"
		quota = { gpu = 4 }
		preempt = ["borrowers"]
		[queues.guest]
		parent = "lab"
		min_runtime = "30s"`, `
		{"id": "guest", "queue": "guest", "count": 2, "demand": {"gpu": 2, "cpu": 1}, "at": 1000, "duration": 100}
		{"id": "owner", "queue": "owner", "demand": {"gpu": 1}, "at": 1010.5, "duration": 20}`, simulate.Options{Profiles: []string{"spread", "pack"}})
	p := result.Profiles[0]
	assert.Equal(t, "placed guest 1000, waiting owner 1010.5, preempted guest 1030, waiting guest 1030, placed owner 1030, "+
		"released owner 1050, placed guest 1050, released guest 1150", storyOf(t, p))
	assert.Equal(t, simulate.Preemption{Count: 1, LostSeconds: 30, Lost: map[string]float64{"gpu": 120, "cpu": 60}}, p.Preemption)

	only := func(value float64) simulate.Spread {
		return simulate.Spread{Mean: value, P50: value, P95: value, Max: value}
	}
	guest, owner := simulate.Delays{Placed: 1, Wait: only(20), Slowdown: only(1.5)}, simulate.Delays{Placed: 1, Wait: only(19.5), Slowdown: only(1.975)}
	assert.Equal(t, []simulate.Delays{guest, owner}, []simulate.Delays{p.Queues["guest"].Delays, p.Queues["owner"].Delays})
	assert.Equal(t, []simulate.Size{{UpTo: 1, Delays: owner}, {UpTo: 4, Delays: guest}}, p.Sizes)
	assert.Equal(t, []int{2, 2, 1}, []int{p.Placed, p.Queues["lab"].Placed, p.Queues["lab"].Preemptions})
	assert.InDelta(t, 20/150.0, p.Queues["owner"].Use["gpu"].Mean, 0.005)
	assert.Equal(t, []int{4, 0}, []int{result.Change.Decisions, result.Change.Differ}, "the rival's state follows the preemption")
}

func TestTheQueueSeesAllOfAnInstantBeforeItPlaces(t *testing.T) {
	p := replayQueued(t, "", `
		{"id": "low", "demand": {"gpu": 4}, "at": 0, "duration": 10}
		{"id": "high", "demand": {"gpu": 4}, "at": 0, "duration": 10, "priority": 1}
		{"id": "late", "demand": {"gpu": 4}, "at": 10, "duration": 10, "priority": 1}`, simulate.Options{Profiles: []string{"any"}}).Profiles[0]
	assert.Equal(t, "placed high 0, waiting low 0, released high 10, placed late 10, released late 20, placed low 20, released low 30", storyOf(t, p))
}

func TestTwoConfigurationsAreCompared(t *testing.T) {
	result := replayQueued(t, "", `
		{"id": "stays", "demand": {"gpu": 1}, "at": 0}
		{"id": "large", "demand": {"gpu": 4}, "at": 1}
		{"id": "small", "demand": {"gpu": 1}, "at": 2}`, simulate.Options{
		Profiles: []string{"any"}, Against: &simulate.Against{Config: configWith(t, "[queueing]\nbackfill = 'none'"), Names: [2]string{"a.toml", "b.toml"}},
	})
	a, b := result.Profiles[0], result.Profiles[1]
	assert.Equal(t, []any{"a.toml:any", queue.BackfillAny, true, 2, 1}, []any{a.Profile, a.Backfill, a.LacksQueueing, a.Placed, a.Unschedulable})
	assert.Equal(t, []any{"b.toml:any", queue.BackfillNone, false, 1, 2}, []any{b.Profile, b.Backfill, b.LacksQueueing, b.Placed, b.Unschedulable})
	assert.Contains(t, fmt.Sprint(b.Reasons), "it waits behind large")
}

func TestARequestWhoseDecisionFailsIsCountedOnce(t *testing.T) {
	p := replayQueued(t, "[queueing]", `
		{"id": "full", "demand": {"gpu": 4}, "at": 0, "duration": 10}
		{"id": "bad", "demand": {"gpu": 1}, "at": 1, "spec": {"selector": 7}}
		{"id": "same", "demand": {"gpu": 1}, "at": 1, "spec": {"selector": 7}}
		{"id": "good", "demand": {"gpu": 1}, "at": 2}`, simulate.Options{Profiles: []string{"selective"}}).Profiles[0]
	assert.Equal(t, []int{2, 2, 0}, []int{p.Placed, p.Errors, p.Unschedulable})
}

func TestDeadlinesThatChangeNothingDoNotLengthenTheRun(t *testing.T) {
	p := replayQueued(t, `
		[queueing]
		protect = [{ plugin = "builtin:label-selector", config = { selector = { tier = "spot" } } }]
		[queues.default]
		preempt = ["lower-priority"]`, `
		{"id": "safe", "demand": {"gpu": 4}, "at": 0}
		{"id": "urgent", "demand": {"gpu": 4}, "at": 10, "priority": 1}`, simulate.Options{Profiles: []string{"any"}}).Profiles[0]
	assert.Equal(t, "placed safe 0, waiting urgent 10", storyOf(t, p))
	assert.Equal(t, 10.0, slices.Max(p.At))
}
