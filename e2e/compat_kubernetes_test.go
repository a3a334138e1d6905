//go:build compat && kubernetes

package e2e_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/queue"
)

func TestCompatAPlanThatTheReleaseWroteIsCarriedOut(t *testing.T) {
	eachRelease(t, func(t *testing.T, released build) {
		p := startPlane(t)
		p.addNodes(nodes(2, "b1-r1-h1", "b1-r1-h2")...)
		before := p.startBerth(replica{binary: released.binary(), source: released.dir})
		p.addPods(gang("train", 4, 1, inOneRack)...)
		p.eventually(func() bool { return p.gated("train") == 0 }, "the release has planned the group")
		require.Zero(t, before.stop(syscall.SIGTERM))

		var planned []string
		for _, pod := range p.pods("train") {
			plan, err := objects.ReadPlan(&pod)
			require.NoError(t, err)
			assertKept(t, "the plan", pod.Annotations[objects.PlanAnnotation], plan.Annotation(), "version")
			planned = append(planned, plan.Seats[pod.UID].Node)
		}
		after := p.startBerth(replica{source: released.dir})
		p.awaitTaken(after, "b1-r1-h1", 0, 2)
		p.startScheduler()
		assert.Equal(t, planned, p.awaitBound("train", 4))

		t.Log("it keeps running under the next start, counts in a queue, and has its lost pod replaced")
		running := p.pods("train")
		require.Zero(t, after.stop(syscall.SIGTERM))
		after = p.startBerth(replica{source: released.dir})
		assert.Equal(t, queue.StatePlaced, after.status("default%2Ftrain").State)
		assert.Equal(t, 4.0, after.metric(`berth_queue_used{queue="default",resource="cpu"}`))
		p.deletePods("train-3")
		p.addPods(gang("train", 4, 1, inOneRack)[3])
		assert.Equal(t, planned, p.awaitBound("train", 4))
		assert.Equal(t, running[:3], p.pods("train")[:3], "the others are untouched")
	})
}
