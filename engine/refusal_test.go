package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/sdk"
)

func TestWhatCanLiftARejectionFollowsFromWhatThePluginRead(t *testing.T) {
	for name, c := range map[string]struct {
		class abi.Class
		read  func(*sdk.Batch)
		want  engine.Lift
	}{
		"a label":            {abi.Pure, func(b *sdk.Batch) { b.Label("zone").Codes() }, engine.LiftDescription},
		"what is taken":      {abi.Pure, func(b *sdk.Batch) { b.Taken("gpu") }, engine.LiftDescription | engine.LiftLoad},
		"members on it":      {abi.Pure, func(b *sdk.Batch) { b.Members(sdk.MemberQuery{}) }, engine.LiftDescription | engine.LiftLoad},
		"a metric":           {abi.Pure, func(b *sdk.Batch) { b.Metric("load") }, engine.LiftDescription | engine.LiftMetrics},
		"members in a zone":  {abi.Pure, func(b *sdk.Batch) { b.Members(sdk.MemberQuery{Over: "zone"}) }, anyChange},
		"the time":           {abi.Pure, func(b *sdk.Batch) { b.Now() }, anyChange},
		"the batch, perhaps": {abi.Stateless, func(*sdk.Batch) {}, anyChange},
		"its own memory":     {abi.Stateful, func(*sdk.Batch) {}, anyChange},
	} {
		r := setUp(t, filters(plugin(t, "f", c.class, filterFunc(func(b *sdk.Batch, v *sdk.Verdicts) error {
			c.read(b)
			for i := range b.Len() {
				v.Reject(i, "no")
			}
			return nil
		}))))
		for i := range 40 { // enough for the cache
			require.NoError(t, r.Put(node(string(rune('A'+i)), 1)))
		}
		for range 5 { // the later ones come from the cache
			refusal := r.decide(job("r", 1, 1)).Refusal
			assert.Equal(t, []engine.Cause{{By: "f", Reason: "no", Candidates: 40, LiftedBy: c.want}}, refusal.Causes, name)
			assert.Equal(t, c.want, refusal.LiftedBy(), name)
		}
	}
}

func TestTheFormsOfARefusal(t *testing.T) {
	lacksGPU := engine.Cause{By: "capacity", Reason: "insufficient gpu", Resource: "gpu", LiftedBy: engine.LiftLoad}
	bothLackGPU := lacksGPU
	bothLackGPU.Candidates = 2
	only := job("r", 1, 1)
	only.Only = []string{}
	for text, c := range map[string]struct {
		candidates []engine.Candidate
		request    engine.Request
		want       engine.Refusal
		liftedBy   engine.Lift
	}{
		"there are no candidates": {nil, job("r", 1, 1), engine.Refusal{Members: 1}, 0},
		"0 of 1 candidates fit: 1 not listed in only": {
			[]engine.Candidate{node("a", 1)}, only,
			engine.Refusal{Members: 1, Candidates: 1, Causes: []engine.Cause{{By: "request", Reason: "not listed in only", Candidates: 1}}}, 0,
		},
		"only 3 of 5 members fit: insufficient gpu": {
			[]engine.Candidate{node("a", 3)}, job("r", 5, 1),
			engine.Refusal{Members: 5, Fitted: 3, Candidates: 1, Causes: []engine.Cause{lacksGPU}}, anyChange,
		},
		"only 1 of 2 members fit; then 0 of 2 candidates fit: 2 insufficient gpu": {
			[]engine.Candidate{node("a", 1), node("b", 0)}, job("r", 2, 1),
			engine.Refusal{Members: 2, Fitted: 1, Candidates: 2, Causes: []engine.Cause{bothLackGPU}}, anyChange,
		},
	} {
		d := setUp(t, engine.Profile{}, c.candidates...).decide(c.request)
		assert.Equal(t, text, d.Reason)
		c.want.Seq = uint64(len(c.candidates))
		assert.Equal(t, &c.want, d.Refusal, text)
		assert.Equal(t, c.liftedBy, d.Refusal.LiftedBy(), text)
	}
}

func TestARefusalSaysWhichEventsItMayHaveMissed(t *testing.T) {
	var r rig
	r = setUp(t, filters(plugin(t, "f", filterFunc(func(_ *sdk.Batch, v *sdk.Verdicts) error {
		v.Reject(0, "no")
		return r.Release("running") // too late for this cycle, which has already dropped the full node
	}))), node("full", 1), node("unwanted", 1))
	require.NoError(t, r.Restore(reserved(job("running", 1, 1), "full")))
	watcher := r.Watch(0, engine.EventReleased)
	refusal := r.decide(job("r", 1, 1)).Refusal
	released, _ := watcher.Take()
	assert.Less(t, refusal.Seq, released[0].Seq)
}
