package queue_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/queue"
)

func TestRequestsThatACanaryRefusesHoldUpNoneOfTheSameShape(t *testing.T) {
	w := newWorld(t, `
[profiles.trial]
canary = { profile = "refusing", percent = 50 }
[profiles.refusing]
filters = [{ plugin = "builtin:label-selector", config = { selector = { zone = "nowhere" } } }]
`, node("n", 100))
	defer w.close()
	var refused []string
	for i := range 40 {
		k := gpus(fmt.Sprint("r", 10+i), 1)
		k.Profile = "trial"
		if d, _ := w.scheduler.Schedule(t.Context(), k.Request, berth.DryRun()); d.Canary != "" {
			refused = append(refused, k.ID)
		}
		w.submit(k)
	}
	var waiting []string
	for _, status := range w.list(queue.StateWaiting) {
		waiting = append(waiting, status.ID)
	}
	assert.NotEmpty(t, refused)
	assert.Equal(t, refused, waiting)
	assert.NotEmpty(t, w.list(queue.StatePlaced))
}
