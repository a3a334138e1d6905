package e2e_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue"
)

func TestResourcesAreSummedByKindInTheAPIAndTheMetrics(t *testing.T) {
	t.Parallel()
	d := serve(t, anyPort+"[profiles.default]\n", nil)
	assert.Empty(t, all[engine.ResourceUse](d, "/v1/resources"))
	for i := range 100 { // more than the engine reads at once
		d.ok(fmt.Sprint("PUT /v1/candidates/n", i), `{"capacity": {"cpu": 4, "gpu/0": 1, "gpu/1": 1}, "used": {"cpu": "100m"}}`)
	}
	d.ok("POST /v1/schedule", `{"id": "a", "demand": {"cpu": 1, "gpu/1": 0.5}, "only": ["n7"]}`)
	d.ok("PATCH /v1/candidates/n7", `{"cordoned": true}`)

	assert.Equal(t, []engine.ResourceUse{
		{Name: "cpu", Capacity: 400, Used: 10, Reserved: 1, Unavailable: 2.9, Free: 386.1},
		{Name: "gpu", Capacity: 200, Reserved: 0.5, Unavailable: 1.5, Free: 198},
	}, all[engine.ResourceUse](d, "/v1/resources"))
	for series, want := range map[string]float64{"capacity": 400, "used": 10, "reserved": 1, "unavailable": 2.9, "free": 386.1} {
		assert.InDelta(t, want, d.metric("berth_resource_"+series+`{resource="cpu"}`), 0)
	}
}

func TestWaitingRequestsAreListedByPosition(t *testing.T) {
	t.Parallel()
	d := serve(t, anyPort+"[profiles.default]\n[queues.'a/b']\n", nil)
	for i, priority := range []int{1, 3, 2, 3, 0} {
		d.expect(http.StatusAccepted, "POST /v1/requests", fmt.Sprintf(`{"id": "r%d", "queue": "a/b", "priority": %d, "demand": {"cpu": 1}}`, i, priority))
	}
	var order []string
	for i, status := range all[queue.Status](d, "/v1/queues/a%2Fb/waiting?limit=2") {
		order = append(order, status.ID)
		assert.Equal(t, i+1, status.Position)
	}
	assert.Equal(t, []string{"r1", "r3", "r2", "r0", "r4"}, order)
	assert.Empty(t, all[queue.Status](d, "/v1/queues/default/waiting"))
	d.expect(http.StatusNotFound, "GET /v1/queues/other/waiting", "")
	d.expect(http.StatusBadRequest, "GET /v1/queues/default/waiting?after=r1", "")
}

func TestARequestIsExplainedWithoutItsOwnReservation(t *testing.T) {
	t.Parallel()
	d := serve(t, anyPort+`[profiles.default]
filters = [{ plugin = "builtin:taints" }, { plugin = "builtin:label-selector" }]
scorers = [{ plugin = "builtin:least-allocated" }]
`, nil)
	d.ok("POST /v1/candidates", `[{"id": "full", "labels": {"zone": "a"}, "capacity": {"cpu": 2}}, {"id": "small", "capacity": {"cpu": 1}}, {"id": "elsewhere", "capacity": {"cpu": 2}}]`)
	d.ok("POST /v1/requests", `{"id": "job", "demand": {"cpu": 2}, "spec": {"selector": {"zone": "a"}}}`)
	d.ok("POST /v1/candidates", `[{"id": "best", "labels": {"zone": "a"}, "capacity": {"cpu": 8}}, {"id": "second", "labels": {"zone": "a"}, "capacity": {"cpu": 4}}]`)

	type rejection struct {
		By    string
		Count int
	}
	explained := parse[struct {
		Considered int
		Rejected   []rejection
		Candidates []engine.Verdict
	}](t, d.ok("GET /v1/requests/job/explain?limit=1", ""))
	assert.Equal(t, 5, explained.Considered)
	assert.Equal(t, []rejection{{"capacity", 1}, {"taints", 0}, {"label-selector", 1}}, explained.Rejected)
	var listed []string
	for _, v := range explained.Candidates {
		listed = append(listed, v.ID)
		assert.Contains(t, v.Scores, "least-allocated")
	}
	assert.Equal(t, []string{"best", "full"}, listed)
	d.expect(http.StatusNotFound, "GET /v1/requests/other/explain", "")
}
