package queue_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/queue"
	"github.com/berth-scheduler/berth/sdk"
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

// plainGPUs reads spec.devices in a way of its own: it takes the resource gpu, which is not numbered.
type plainGPUs struct{}

func (plainGPUs) Filter(*sdk.Batch, *sdk.Verdicts) error { return nil }

func (plainGPUs) Allocate(*sdk.Batch) ([]sdk.Allocation, error) {
	return []sdk.Allocation{{Claim: "gpu", Demand: []sdk.Demand{{Resource: "gpu", Amount: sdk.Units(1)}}}}, nil
}

var plainGPUsAllocator = sdk.Define(sdk.Manifest{Name: "plain-gpus", SpecKeys: []string{"devices"}}, func() *plainGPUs { return new(plainGPUs) })

func TestAnAllocatorMayReadSpecDevicesInItsOwnWay(t *testing.T) {
	w := newWorld(t, "[profiles.plain]\nfilters = [{ plugin = 'builtin:plain-gpus' }]\n", node("n", 1))
	defer w.close()
	second := onDevices("second", 1)
	second.Profile = "plain"
	assert.Equal(t, "first 0, second 5", w.submit(gpus("first", 1).lasting(5), second).runToEnd().starts())
}

const withSpreadInRacks = `[profiles.both]
filters = [{ plugin = "builtin:spread" }]
picker = { plugin = "builtin:topology", config = { levels = ["rack"] } }
`

// spreadInOneRack is for the group app=web.
func (k work) spreadInOneRack(constraint string) work {
	k = k.inOneRack().labelled("app", "web")
	k.Profile, k.Spec["spread"] = "both", json.RawMessage(`{"by": "app", "over": "rack", `+constraint+`}`)
	return k
}

func TestAnArrivalThatLiftsASkewWakesAGang(t *testing.T) {
	for _, gang := range []work{gpus("gang", 1).times(2), gpus("gang", 1).ledBy("gpu", 1)} {
		w := newWorld(t, withSpreadInRacks+backfill("any"), node("a", 8, "rack", "a"), node("b", 1, "rack", "b"))
		w.submit(gpus("on a", 1).labelled("app", "web").on("a"), gang.spreadInOneRack(`"max_skew": 2`))
		w.at(5).submit(gpus("on b", 1).labelled("app", "web").on("b"))
		assert.Equal(t, "on a 0, on b 5, gang 5", w.starts())
		w.close()
	}
}

func TestAGangThatTheEmptiestDomainMadeHopelessPreemptsOnceThatIsGone(t *testing.T) {
	w := newWorld(t, takesLower, node("a", 4, "rack", "a"), node("b", 0, "rack", "b"))
	defer w.close()
	w.submit(gpus("low", 4), gpus("gang", 1).times(3).labelled("app", "web").with("spread", `{"by": "app", "over": "rack", "max_skew": 1}`).priority(1))
	assert.Contains(t, w.status("gang").Reason, "would not fit even in an empty fleet")
	w.at(5).kill("b")
	assert.Equal(t, "low 5", w.victims())
}

func TestALongSearchIsNotRepeatedAtEachRelease(t *testing.T) {
	var nodes []berth.Candidate
	for i := range 120 {
		nodes = append(nodes, node(fmt.Sprint("n", i), 2, "rack", fmt.Sprint(i/8)))
	}
	w := newWorld(t, withSpreadInRacks, nodes...)
	defer w.close()
	for rack := range 15 {
		w.submit(gpus(fmt.Sprint("old", rack), 1).labelled("app", "web").on(fmt.Sprint("n", rack*8)).running(100))
	}
	for i := range 9 {
		w.submit(gpus(fmt.Sprint("short", i), 1).running(1 + i))
	}
	w.submit(gpus("gang", 1).times(3).ledBy("gpu", 1).spreadInOneRack(`"max_per_domain": 4`))
	before := w.attempts
	assert.Contains(t, w.at(9).status("gang").Reason, "so it is repeated at most every 10s")
	assert.Equal(t, 1, w.at(99).attempts-before)
	assert.Contains(t, w.runToEnd().starts(), "gang 100")
}
