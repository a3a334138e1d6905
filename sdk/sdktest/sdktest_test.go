package sdktest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth/plugins-wasm/spread"
	"github.com/berth-scheduler/berth/sdk/sdktest"
)

func TestAHarnessShowsWhatThePluginAnswers(t *testing.T) {
	h := sdktest.New(t, spread.Plugin(), "", sdktest.Candidate{ID: "a"}, sdktest.Candidate{ID: "b"}, sdktest.Candidate{ID: "c"})
	web := sdktest.Request{Labels: map[string]string{"app": "web"}, Spec: sdktest.Spec("spread", `{"by": "app", "max_per_domain": 2}`)}
	h.Schedule(sdktest.Request{ID: "1", Labels: web.Labels, Only: []string{"a"}, Count: 2})
	h.Schedule(sdktest.Request{ID: "2", Labels: web.Labels, Only: []string{"b"}})

	assert.Equal(t, "c", h.Schedule(web).Placements[0].Candidate)
	assert.Equal(t, map[string]float64{"b": -1, "c": 0}, h.Scores(web))
	assert.Equal(t, map[string]string{"a": "at its maximum of 2 for app=web"}, h.Rejections(web))
	assert.Empty(t, h.Scores(sdktest.Request{}))
	assert.Contains(t, h.Schedule(sdktest.Request{Spec: web.Spec}).Reason, "no such label")
}
