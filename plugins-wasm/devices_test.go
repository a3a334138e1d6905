package plugins_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func devices(config string) string {
	entry := `[{ plugin = "devices", config = { ` + config + ` } }]`
	return "filters = " + entry + "\nscorers = " + entry + "\n"
}

// gpuNode has a GPU for each number, with so many thousandths of it in use.
func gpuNode(id string, cpus int64, used ...int64) berth.Candidate {
	c := berth.Candidate{ID: id, Capacity: berth.Resources{"cpu": berth.Units(cpus)}, Used: berth.Resources{}}
	for i, milli := range used {
		name := fmt.Sprint("gpu/", i)
		c.Capacity[name], c.Used[name] = berth.Units(1), berth.Milli(milli)
	}
	return c
}

// devicesOf spells each member's devices like "a:[gpu/0]".
func devicesOf(d berth.Decision) (members []string) {
	for _, p := range d.Placements {
		for range p.Count {
			members = append(members, fmt.Sprint(p.Candidate, ":", slices.Sorted(maps.Keys(p.Allocations["gpu"].Demand))))
		}
	}
	return members
}

func TestDevicesAreNamedInThePlacement(t *testing.T) {
	inBothBuilds(t, devices(""), func(t *testing.T, r rig) {
		r.with(gpuNode("a", 8, 0, 600, 0, 0))
		share := r.decide(`{"id": "share", "spec": {"devices": {"gpu": 0.3}}}`)
		assert.Equal(t, berth.Resources{"gpu/1": berth.Milli(300)}, share.Placements[0].Allocations["gpu"].Demand)
		two := r.decide(`{"id": "two", "spec": {"devices": {"gpu": 2}}}`)
		assert.Equal(t, berth.Resources{"gpu/0": berth.Units(1), "gpu/2": berth.Units(1)}, two.Placements[0].Allocations["gpu"].Demand)

		assert.Equal(t, map[string]string{"a": "without 2 whole gpu free"}, r.rejections(`{"id": "r", "spec": {"devices": {"gpu": 2}}}`))
		require.NoError(t, r.Release("two"))
		assert.Empty(t, r.rejections(`{"id": "r", "spec": {"devices": {"gpu": 3}}}`))
	})
}

func TestAShareIsNeverSplitOverDevices(t *testing.T) {
	inBothBuilds(t, devices(""), func(t *testing.T, r rig) {
		r.with(gpuNode("a", 8, 600, 600))
		assert.Equal(t, map[string]string{"a": "without 0.5 free on one gpu"}, r.rejections(`{"id": "r", "spec": {"devices": {"gpu": 0.5}}}`))
		assert.Equal(t, berth.StatusUnschedulable, r.decide(`{"id": "r", "count": 3, "spec": {"devices": {"gpu": 0.25}}}`).Status)
		assert.Equal(t, []string{"a:[gpu/0]", "a:[gpu/1]"}, devicesOf(r.decide(`{"id": "r", "count": 2, "spec": {"devices": {"gpu": 0.25}}}`)))
	})
}

func TestMixingUpPooledAndNumberedGPUsIsTold(t *testing.T) {
	r := wasm.open(t, devices(""))
	assert.Equal(t, "0 of 1 candidates fit: 1 without numbered devices such as gpu/0",
		r.over(`{"id": "a", "capacity": {"gpu": 4}}`).decide(`{"id": "r", "spec": {"devices": {"gpu": 1}}}`).Reason)
	assert.Equal(t, "0 of 1 candidates fit: 1 insufficient gpu (candidates have only numbered ones, such as gpu/0; ask for those in spec.devices)",
		r.with(gpuNode("a", 8, 0)).decide(`{"id": "r", "demand": {"gpu": 1}}`).Reason)
	assert.Contains(t, r.decide(`{"id": "r", "roles": [{"name": "decode", "count": 1, "spec": {"devices": {"gpu": 1.5}}}]}`).Reason, "filter devices, for the role decode: spec.devices: gpu: 1.5")
}

func TestDevicesOfSeveralKinds(t *testing.T) {
	inBothBuilds(t, devices(""), func(t *testing.T, r rig) {
		r.over(`{"id": "a", "capacity": {"gpu/0": 1}} {"id": "b", "capacity": {"gpu/0": 1, "example.com/nic/7": 1, "example.com/nic/fast": 1}}`)
		d := r.decide(`{"id": "r", "spec": {"devices": {"gpu": 1, "example.com/nic": 0.5, "fpga": 0}}}`)
		assert.Equal(t, map[string]engine.Allocation{
			"gpu":             {Demand: berth.Resources{"gpu/0": berth.Units(1)}},
			"example.com/nic": {Demand: berth.Resources{"example.com/nic/7": berth.Milli(500)}},
		}, d.Placements[0].Allocations)
	})
}

func TestDevicesLeaveRoomThatTheMixCanUse(t *testing.T) {
	const request = `{"id": "r", "spec": {"devices": {"gpu": 0.3}}}`
	for share, want := range map[string]string{
		"0.5": "a:[gpu/1]", // that leaves 0.5 on both, where the tighter device would keep a useless 0.2
		"0.8": "a:[gpu/0]",
	} {
		t.Run("given "+share, func(t *testing.T) {
			inBothBuilds(t, devices(`mix = [{ devices = { gpu = `+share+` } }]`), func(t *testing.T, r rig) {
				assert.Equal(t, []string{want}, devicesOf(r.with(gpuNode("a", 8, 500, 200)).decide(request)))
			})
		})
		t.Run("learned "+share, func(t *testing.T) {
			inBothBuilds(t, devices(""), func(t *testing.T, r rig) {
				r.with(gpuNode("teacher", 8, 0))
				r.decide(`{"id": "dry", "spec": {"devices": {"gpu": 0.1}}}`, berth.DryRun())
				r.decide(`{"id": "lesson", "spec": {"devices": {"gpu": ` + share + `}}}`)
				assert.Equal(t, []string{want}, devicesOf(r.with(gpuNode("a", 8, 500, 200)).decide(request)))
			})
		})
	}
}

func TestDevicesPackWhereTheMixSeesNoDifference(t *testing.T) {
	inBothBuilds(t, devices(""), func(t *testing.T, r rig) {
		r.with(gpuNode("a", 8, 0, 0), gpuNode("b", 8, 0), gpuNode("c", 8, 0, 0, 0))
		var got []string
		for i, amount := range []float64{0.5, 0.5, 0.5, 0.5, 1, 3} {
			got = append(got, devicesOf(r.decide(fmt.Sprintf(`{"id": "%d", "spec": {"devices": {"gpu": %v}}}`, i, amount)))...)
		}
		assert.Equal(t, []string{"b:[gpu/0]", "b:[gpu/0]", "a:[gpu/0]", "a:[gpu/0]", "a:[gpu/1]", "c:[gpu/0 gpu/1 gpu/2]"}, got)
	})
}

func TestWorkWithoutDevicesKeepsOffTheCPUsThatFeedThem(t *testing.T) {
	inBothBuilds(t, devices(`mix = [{ demand = { cpu = 4 }, devices = { gpu = 1 } }]`), func(t *testing.T, r rig) {
		r.with(gpuNode("lean", 8, 0, 0), gpuNode("rich", 32, 0, 0))
		assert.Equal(t, map[string]float64{"lean": 0, "rich": 1}, r.totals(`{"id": "r", "demand": {"cpu": 6}}`))
	})
}

func TestDevicesSpareTheModelThatTasksInsistOn(t *testing.T) {
	inBothBuilds(t, devices(`mix = [{ devices = { gpu = 1 }, models = ["a100"] }, { devices = { gpu = 1 } }]`), func(t *testing.T, r rig) {
		r.over(`{"id": "a", "labels": {"gpu_model": "a100"}, "capacity": {"gpu/0": 1}} {"id": "t", "labels": {"gpu_model": "t4"}, "capacity": {"gpu/0": 1}}`)
		assert.Equal(t, map[string]float64{"a": 0, "t": 1}, r.totals(`{"id": "r", "spec": {"devices": {"gpu": 1}}}`))
	})
}

func TestDevicesRefuseBadInput(t *testing.T) {
	inBothBuilds(t, devices(""), func(_ *testing.T, r rig) {
		r.with(gpuNode("a", 8, 0, 0))
		for spec, want := range map[string]string{
			`{"gpu": 1.5}`:    "spec.devices: gpu: 1.5 is neither a share of one device nor a whole number",
			`{"gpu": -1}`:     "spec.devices: gpu: ",
			`{"gpu": "many"}`: "spec.devices: gpu: ",
			`{"gpu": 65}`:     "the limit is 64",
			`{"gpu/0": 1}`:    `"gpu/0" is one device; name its kind, "gpu"`,
			`2`:               "spec.devices: want an object",
		} {
			r.refusesSpec(`{"devices": `+spec+`}`, want)
		}
	})
	for config, want := range map[string]string{
		`mix = [{ weight = 0 }]`:               "mix[0].weight is 0",
		`mix = [{ demand = { gpu = 1 } }]`:     `mix[0].demand has "gpu", which fed_by does not list`,
		`mix = [{ devices = { gpu = 2.5 } }]`:  "2.5 is neither",
		`fed_by = ["a", "b", "c", "d", "cpu"]`: "fed_by has 5 resources",
	} {
		_, err := native.load(t, devices(config))
		assert.ErrorContains(t, err, want)
	}
}

// The test keeps its own books. A gang must be placed exactly if they have room for it, and must get what it asked for.
func TestNoDeviceIsOverbookedAndNoneIsOverlooked(t *testing.T) {
	scheduler := native.open(t, devices("")).Scheduler
	plugintest.Check(t, func(t *rapid.T) {
		free := map[string]map[string]int64{"a": {}, "b": {}}
		var nodes []berth.Candidate
		for _, id := range []string{"a", "b"} {
			node := gpuNode(id, 1000, rapid.SliceOfN(rapid.SampledFrom([]int64{0, 0, 300, 1000}), 0, 12).Draw(t, "used")...)
			for name, used := range node.Used {
				free[id][name] = 1000 - used.Milli()
			}
			nodes = append(nodes, node)
		}
		r := rig{scheduler, t}.with(nodes...)
		for i := range 12 {
			amount, count := rapid.SampledFrom([]int64{100, 350, 500, 700, 1000, 2000, 4000}).Draw(t, "amount"), rapid.Int64Range(1, 3).Draw(t, "count")
			room := int64(0)
			for _, devices := range free {
				shares := int64(0)
				for _, milli := range devices {
					shares += milli / min(amount, 1000)
				}
				room += shares / max(amount/1000, 1)
			}
			d := r.decide(fmt.Sprintf(`{"id": "%d", "count": %d, "spec": {"devices": {"gpu": %v}}}`, i, count, berth.Milli(amount)))
			require.Equal(t, room >= count, d.Status == berth.StatusPlaced, d.Reason)
			for _, p := range d.Placements {
				require.Len(t, p.Allocations["gpu"].Demand, int(max(amount/1000, 1)))
				for name, taken := range p.Allocations["gpu"].Demand {
					require.Equal(t, min(amount, 1000), taken.Milli())
					free[p.Candidate][name] -= int64(p.Count) * taken.Milli()
					require.GreaterOrEqual(t, free[p.Candidate][name], int64(0))
				}
			}
		}
	})
}
