package engine_test

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/sdk"
)

// A counter is a stateful filter that admits members up to a limit. Each instance starts from nothing.
type counter struct {
	limit   int
	members map[string]int // by request
	asked   func(*counter)
}

func (c *counter) Filter(b *sdk.Batch, _ *sdk.Verdicts) error {
	if b.Request().ID() == "trap" {
		panic("a trap")
	}
	if c.asked != nil {
		c.asked(c)
	}
	if len(c.members) >= c.limit {
		return sdk.Refuse("full")
	}
	return nil
}

func (c *counter) Placed(b *sdk.Batch) error {
	if b.Request().ID() == "poison" {
		panic("poisoned")
	}
	return c.count(b, +1)
}

func (c *counter) Released(b *sdk.Batch, _ sdk.Cause) error { return c.count(b, -1) }

func (c *counter) count(b *sdk.Batch, sign int) error {
	id := b.Request().ID()
	for _, members := range b.Affected() {
		c.members[id] += sign * int(members)
	}
	if c.members[id] == 0 {
		delete(c.members, id)
	}
	return nil
}

func counting(t require.TestingT, limit int, asked func(*counter)) *engine.Plugin {
	manifest := abi.Manifest{ABI: abi.Version, Name: "counter", Class: abi.Stateful, Hooks: []abi.Hook{abi.HookFilter, abi.HookPlaced, abi.HookReleased}}
	return started(t, "counter", sdk.Plugin{Manifest: manifest, Start: func(context.Context, sdk.Config) (*sdk.Instance, error) {
		c := &counter{limit, map[string]int{}, asked}
		return &sdk.Instance{Filter: c, PlacementListener: c, ReleaseListener: c}, nil
	}}, "")
}

func TestANewInstanceFirstHearsOfTheReservationsThatLive(t *testing.T) {
	for name, replace := range map[string]func(rig){
		"swapped": func(r rig) {
			require.NoError(t, r.SetProfiles(map[string]engine.Profile{"default": filters(counting(t, 2, nil))}))
		},
		"restarted": func(r rig) { require.Equal(t, engine.StatusError, r.decide(engine.Request{ID: "trap"}).Status) },
	} {
		r := setUp(t, filters(counting(t, 2, nil)), bare("a")...)
		r.place(engine.Request{ID: "first"})
		r.place(engine.Request{ID: "second"})
		replace(r)
		assert.Equal(t, engine.StatusUnschedulable, r.decide(engine.Request{ID: "third"}).Status, name)
		replace(r)
		require.NoError(t, r.Release("first"))
		r.place(engine.Request{ID: "third"})
		assert.Equal(t, engine.StatusUnschedulable, r.decide(engine.Request{ID: "fourth"}).Status, name)
	}
}

func TestAStatefulPluginAlwaysKnowsWhatLives(t *testing.T) {
	plugintest.Check(t, func(t *rapid.T) {
		var c clock
		var believed map[string]int
		var latest []engine.Event
		r := newRig(t, engine.Options{Now: c.now}, engine.Profile{}, bare("anchor")...)
		r.Subscribe(func(step []engine.Event) { latest = append(latest, step...) })
		swap := func() {
			p := counting(t, 99, func(c *counter) { believed = maps.Clone(c.members) })
			require.NoError(t, r.SetProfiles(map[string]engine.Profile{"default": filters(p), "reckless": filters(p)}))
		}
		swap()
		intN := func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "choice") }
		for range 40 {
			switch intN(10) {
			case 9:
				swap()
			case 8:
				r.decide(engine.Request{ID: "trap"})
			case 7:
				latest = nil
				step(r, &c, intN)
				require.NoError(t, r.Revert(latest...))
			default:
				step(r, &c, intN)
			}
		}
		r.place(engine.Request{ID: "ask"}, engine.DryRun())
		living := map[string]int{}
		for _, res := range r.Reservations("", engine.Page{}) {
			for _, p := range res.Placements {
				living[res.Request.ID] += p.Count
			}
		}
		require.Equal(t, living, believed)
	})
}

func TestOneReservationThatAPluginCannotBearDoesNotDisableIt(t *testing.T) {
	r := setUp(t, filters(counting(t, 2, nil)), bare("a")...)
	r.place(engine.Request{ID: "first"})
	r.place(engine.Request{ID: "poison"})
	r.place(engine.Request{ID: "second"})
	assert.Equal(t, engine.StatusUnschedulable, r.decide(engine.Request{ID: "third"}).Status)
}

func TestAScorerThatFailsWhenItHearsOfPlacementsIsRested(t *testing.T) {
	var c clock
	var told atomic.Int64
	p := plugin(t, "spinner", scoring(nil), listenFunc(func(*sdk.Batch, sdk.Cause) error {
		told.Add(1)
		return &sdk.Fault{Kind: sdk.FaultDeadline, Message: "deadline exceeded"}
	}))
	r := newRig(t, engine.Options{Now: c.now}, scorers(engine.Scorer{Plugin: p}), bare("a")...)
	for i := range 5 {
		r.place(engine.Request{ID: fmt.Sprint("early-", i)})
	}
	require.False(t, p.Health().RestingUntil.IsZero())
	before := told.Load()
	for i := range 30 {
		r.place(engine.Request{ID: fmt.Sprint(i)})
		require.NoError(t, r.Release(fmt.Sprint(i)))
	}
	assert.Equal(t, before, told.Load(), "while it rests, nobody waits for it")
}

func TestAFilterThatIsSharedWithABusyEngineCostsFewRaces(t *testing.T) {
	shared := slow(t, filters(counting(t, 1<<30, func(*counter) { runtime.Gosched() })))
	var mostLost atomic.Int64
	quiet := newRig(t, engine.Options{Observer: engine.Observer{Decided: func(e engine.DecisionEvent) {
		mostLost.Store(max(mostLost.Load(), int64(e.LostRaces)))
	}}}, shared, bare("a")...)
	busy := setUp(t, shared, bare("b")...)
	var traffic sync.WaitGroup
	var done atomic.Bool
	for worker := range 4 {
		traffic.Go(func() {
			for id := fmt.Sprint("busy-", worker); !done.Load(); {
				busy.decide(engine.Request{ID: id})
				assert.NoError(t, busy.Release(id))
			}
		})
	}
	for i := range 300 {
		quiet.place(engine.Request{ID: fmt.Sprint(i)})
	}
	done.Store(true)
	traffic.Wait()
	assert.Positive(t, mostLost.Load())
	assert.LessOrEqual(t, mostLost.Load(), int64(3))
}

func TestHearingOfOldReservationsDoesNotCountAsARecovery(t *testing.T) {
	var c clock
	p := plugin(t, "spinner", scoring(nil), listenFunc(func(b *sdk.Batch, _ sdk.Cause) error {
		if b.Request().ID() == "old" {
			return nil
		}
		return &sdk.Fault{Kind: sdk.FaultDeadline, Message: "deadline exceeded"}
	}))
	r := newRig(t, engine.Options{Now: c.now}, scorers(engine.Scorer{Plugin: p}), bare("a")...)
	r.place(engine.Request{ID: "old"})
	for i := range 30 {
		r.place(engine.Request{ID: fmt.Sprint(i)})
	}
	assert.Equal(t, 5, p.Health().Faults)
	assert.False(t, p.Health().RestingUntil.IsZero())
}

func TestWorkGoesOnWhileANewPluginHearsOfTheReservations(t *testing.T) {
	for _, givenUp := range []bool{false, true} {
		r := setUp(t, filters(counting(t, 3, nil)), bare("a")...)
		r.place(engine.Request{ID: "first"})
		r.place(engine.Request{ID: "second"})
		var heard []string
		hearing, goOn, swapped := make(chan struct{}), make(chan struct{}), make(chan error)
		p := plugin(t, "slow", scoring(nil), listenFunc(func(b *sdk.Batch, cause sdk.Cause) error {
			if heard = append(heard, fmt.Sprint(b.Request().ID(), " ", cause == 0)); len(heard) == 1 {
				close(hearing)
				<-goOn
			}
			return nil
		}))
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			swapped <- r.SetProfilesContext(ctx, map[string]engine.Profile{"default": scorers(engine.Scorer{Plugin: p})})
		}()
		<-hearing
		require.NoError(t, r.Release("second"))
		r.place(engine.Request{ID: "third"})
		require.NoError(t, r.Restore(engine.Reservation{Request: engine.Request{ID: "fourth"}, Placements: []engine.Placement{{Candidate: "a", Count: 1}}}))
		if givenUp {
			cancel()
		}
		close(goOn)
		if err := <-swapped; givenUp {
			require.ErrorIs(t, err, context.Canceled)
			assert.Len(t, heard, 1)
			assert.Equal(t, engine.StatusUnschedulable, r.decide(engine.Request{ID: "fifth"}).Status, "the old filter has counted all three")
		} else {
			require.NoError(t, err)
			assert.Equal(t, []string{"first true", "second true", "second false", "third true", "fourth true"}, heard)
		}
		cancel()
	}
}
