package queue_test

import (
	"context"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue"
	"github.com/berth-scheduler/berth/sdk"
)

// The tests of this file check that a request is tried again after each change that could help it, and after no other.

type cool struct{}

func (cool) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	for i, heat := range b.Metric("heat") {
		if heat > 0.9 {
			v.Reject(i, "too hot")
		}
	}
	return nil
}

var coolFilter = sdk.Define(sdk.Manifest{Name: "cool", Class: sdk.Pure}, func() *cool { return new(cool) })

const withCoolProfile = "[profiles.cool]\nfilters = [{ plugin = 'builtin:cool' }]\n"

func (k work) onCoolNodes() work { k.Profile = "cool"; return k }

func (w *world) heat(value float64) *world {
	require.NoError(w.t, w.scheduler.SetMetrics("n", map[string]float64{"heat": value}))
	w.settle()
	return w
}

func TestARequestThatAMetricMadeHopelessGetsItsPromiseAfterwards(t *testing.T) {
	w := newWorld(t, withCoolProfile, node("n", 8)).submit(gpus("small", 1).lasting(60))
	w.heat(1).submit(gpus("large", 8).onCoolNodes().lasting(10)).at(2).heat(0)
	assert.Equal(t, "small 0, large 60, later 70", w.at(30).submit(gpus("later", 1).lasting(60)).runToEnd().starts())
}

func TestASearchForVictimsIsRepeatedWhenAMetricRecovers(t *testing.T) {
	w := newWorld(t, withCoolProfile+backfill("any")+takesLower, node("n", 8))
	w.submit(gpus("low", 8)).heat(1).submit(gpus("urgent", 8).onCoolNodes().priority(1)).at(2).heat(0)
	assert.Equal(t, "low 2", w.victims())
}

func TestProtectIsAskedAgainAsTimePasses(t *testing.T) {
	w := newWorld(t, "", node("n", 4))
	require.NoError(t, w.Configure(w.now, queue.Config{Queues: parse(t, takesLower).Queues,
		Protect: func(_ context.Context, _ engine.Request, rows []engine.Candidate) ([]float64, error) {
			totals := make([]float64, len(rows))
			for i, row := range rows {
				if row.Metrics["ran"] < 60 {
					totals[i] = math.NaN()
				}
			}
			return totals, nil
		}}))
	w.submit(gpus("low", 4), gpus("urgent", 4).priority(1)).at(70)
	assert.NotEmpty(t, w.victims())
}

func TestAPromiseOfAnUnfinishedPassWakesThoseThatItHeldUp(t *testing.T) {
	w := newWorld(t, "", node("x", 4), node("y", 1))
	w.submit(gpus("runs", 2).on("x"))
	w.add(gpus("big", 4))
	w.add(gpus("behind", 2))
	w.add(gpus("tiny", 1))
	require.NoError(t, w.Advance(t.Context(), w.now, func() bool { return true }))
	require.NoError(t, w.Cancel(w.now, "big"))
	w.runToEnd()
	assert.Equal(t, queue.StatePlaced, w.status("behind").State, w.status("behind").Reason)
}

func TestSearchesThatKeepFailingHideNoOther(t *testing.T) {
	w := newWorld(t, takesLower+"min_runtime = '100s'", node("x", 4), node("y", 2))
	w.submit(gpus("service", 4).on("x").exempt(), gpus("old", 1).on("y"), gpus("new", 1).on("y"))
	for i := range 20 {
		w.submit(gpus(fmt.Sprint("stuck", i), 1).on("x").priority(9).estimated(100 + i))
	}
	w.submit(gpus("first", 1).on("y").priority(5), gpus("second", 1).on("y").priority(5))
	assert.Equal(t, "new 110, old 110", w.runToEnd().victims())
}

func TestARejectionForASpecHoldsForAllRequestsWithThatSpec(t *testing.T) {
	w := newWorld(t, backfill("any"), node("a", 8, "zone", "a"), node("b", 8, "zone", "b"))
	w.submit(gpus("on-a", 8).on("a"), gpus("on-b", 8).on("b").lasting(10))
	for i := range 100 {
		w.submit(gpus(fmt.Sprint(i), 1).with("selector", `{"zone": "a"}`).estimated(1 + i))
	}
	before := w.attempts
	assert.Equal(t, 1, w.runToEnd().attempts-before)
}

func TestARejectionForALabelHoldsOnlyForThatLabel(t *testing.T) {
	w := newWorld(t, backfill("any")+"[profiles.own]\nfilters = [{ plugin = 'builtin:own-zone' }]\n", node("a", 1, "zone", "a"), node("b", 1, "zone", "b"))
	w.submit(gpus("on-a", 1).on("a"), gpus("on-b", 1).on("b").lasting(10))
	for _, zone := range []string{"a", "b"} {
		k := gpus("for-"+zone, 1).labelled("zone", zone)
		k.Profile = "own"
		w.submit(k)
	}
	assert.Equal(t, "on-a 0, on-b 0, for-b 10", w.runToEnd().starts())
}

// ownZone keeps the candidates whose zone is the request's label.
type ownZone struct{}

func (ownZone) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	wanted, _ := b.Request().Label("zone")
	zones := b.Label("zone")
	for i, code := range zones.Codes() {
		if zones.Text(code) != wanted {
			v.Reject(i, "another zone")
		}
	}
	return nil
}

var ownZoneFilter = sdk.Define(sdk.Manifest{Name: "own-zone", Class: sdk.Pure}, func() *ownZone { return new(ownZone) })

func TestAChangeTriesOnlyTheRequestsThatItCouldHelp(t *testing.T) {
	w := newWorld(t, backfill("any"), node("a", 8, "zone", "a"), node("b", 8, "zone", "b"))
	w.submit(gpus("on-a", 8).on("a"), gpus("on-b", 7).on("b"), gpus("ends", 1).lasting(10))
	for i := range 100 {
		w.submit(gpus(fmt.Sprint("same-", i), 1), gpus(fmt.Sprint("differs-", i), 2).labelled("n", fmt.Sprint(i)))
	}
	before := w.attempts
	require.NoError(t, w.scheduler.SetMetrics("a", map[string]float64{"load": 1}))
	assert.Equal(t, "on-a 0, on-b 0, ends 0, same-0 10", w.runToEnd().starts())
	assert.Equal(t, 1, w.attempts-before)
}
