package queue_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/queue"
)

func cpuNode(id, rack string) berth.Candidate {
	return berth.Candidate{ID: id, Capacity: berth.Resources{"cpu": berth.Units(4)}, Labels: map[string]string{"rack": rack}}
}

func (w *world) rolesOf(id string) map[string]map[string]int {
	roles := map[string]map[string]int{}
	for _, p := range w.status(id).Placements {
		if roles[p.Role] == nil {
			roles[p.Role] = map[string]int{}
		}
		roles[p.Role][p.Candidate] += p.Count
	}
	return roles
}

func (w *world) kill(id string) {
	_, err := w.scheduler.Remove(id)
	require.NoError(w.t, err)
	w.settle()
}

func TestRolesWaitForTheRoomOfEach(t *testing.T) {
	w := newWorld(t, "", cpuNode("head", "a"), node("n", 8))
	defer w.close()
	busy := work{Request: berth.Request{ID: "busy", Demand: berth.Resources{"cpu": berth.Units(4)}}}
	w.submit(busy.lasting(10), gpus("train", 4).times(2).ledBy("cpu", 4).lasting(5), gpus("long", 8).lasting(50), gpus("short", 8).lasting(10)).runToEnd()
	assert.Equal(t, "busy 0, short 0, train 10, long 15", w.starts())
}

func TestAllRolesAreChargedToTheQueue(t *testing.T) {
	w := newWorld(t, "[queues.q]\nlimit = { gpu = 9 }\n", node("n", 32))
	defer w.close()
	w.submit(gpus("too large", 4).times(2).ledBy("gpu", 2).in("q"), gpus("fits", 4).times(2).ledBy("gpu", 1).in("q"))
	assert.Equal(t, "fits 0", w.starts())
	assert.Contains(t, w.status("too large").Reason, "would pass its limit of 9 gpu")
}

func TestRolesPreemptAndArePreemptedAsOne(t *testing.T) {
	w := newWorld(t, "[queues.q]\npreempt = ['lower-priority']\n[queueing]\ngrace = '0s'\n", cpuNode("head", "a"), node("n", 8))
	defer w.close()
	w.submit(gpus("low", 1).ledBy("cpu", 4).in("q"), gpus("bystander", 2).in("q"), gpus("high", 2).times(2).ledBy("cpu", 4).in("q").priority(1))
	assert.Equal(t, "low 0", w.victims())
	assert.Equal(t, map[string]map[string]int{"leader": {"head": 1}, "worker": {"n": 2}}, w.rolesOf("high"))
	assert.Empty(t, w.rolesOf("low"))
}

func TestTheRoleThatWasLostIsReplacedInItsRack(t *testing.T) {
	for _, topology := range []string{`{"mode": "required", "level": "rack"}`, `{"mode": "required", "level": "rack", "slice_level": "rack", "slice_size": 2}`} {
		w := newWorld(t, "", cpuNode("head", "a"), node("n1", 4, "rack", "a"), node("n2", 4, "rack", "a"), cpuNode("far", "b"))
		w.submit(gpus("train", 4).times(2).inOneRack().with("topology", topology).ledBy("cpu", 4))
		w.kill("head")
		w.kill("n1")
		assert.Equal(t, 2, w.status("train").Missing)

		w.restart()
		require.NoError(t, w.scheduler.Put(cpuNode("new head", "a"), node("n3", 4, "rack", "a")))
		w.settle()
		assert.Equal(t, queue.StatePlaced, w.status("train").State)
		assert.Equal(t, map[string]map[string]int{"leader": {"new head": 1}, "worker": {"n2": 1, "n3": 1}}, w.rolesOf("train"))
		w.close()
	}
}

func TestARoleThatItsOwnerReleasedIsNotReplaced(t *testing.T) {
	w := newWorld(t, "", cpuNode("head", "a"), node("n1", 4), node("n2", 4))
	defer w.close()
	w.submit(gpus("train", 4).times(2).ledBy("cpu", 4))
	require.NoError(t, w.scheduler.ReleasePart("train", berth.Placement{Candidate: "head", Count: 1, Role: "leader"}))
	require.NoError(t, w.scheduler.Put(node("n3", 4)))
	w.kill("n1")
	assert.Equal(t, map[string]map[string]int{"worker": {"n2": 1, "n3": 1}}, w.rolesOf("train"))
}

func TestDevicesCountTowardsAQuotaAndAreReclaimed(t *testing.T) {
	w := newWorld(t, "[queues.owner]\nquota = { gpu = 1 }\npreempt = ['borrowers']\n[queues.guest]\n[queueing]\ngrace = '0s'\n", deviceNode("n", 2))
	defer w.close()
	w.submit(onDevices("whole", 1).in("guest"), onDevices("share", 0.5).in("guest"), onDevices("beyond its quota", 2).in("owner"))
	assert.Empty(t, w.victims())
	w.submit(onDevices("within its quota", 1).in("owner").priority(1))
	assert.Equal(t, "share 0", w.victims())
}

func TestSpecDevicesTakesNoRoomInAProfileThatIgnoresIt(t *testing.T) {
	w := newWorld(t, "", node("n", 1))
	defer w.close()
	w.submit(gpus("first", 1).lasting(5), gpus("second", 1).with("devices", `{"fpga": 1}`).lasting(5)).runToEnd()
	assert.Equal(t, "first 0, second 5", w.starts())
}
