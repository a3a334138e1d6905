package engine_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/sdk"
)

func gpuCount(units int64) engine.Resources { return engine.Resources{"gpu": sdk.Units(units)} }

func withGPUs(id string, units int64) engine.Candidate {
	return engine.Candidate{ID: id, Capacity: gpuCount(units)}
}

// trainingJob has two workers of 4 GPUs, and a leader of 1.
func trainingJob() engine.Request {
	return engine.Request{ID: "train", Roles: []engine.Role{{Name: "worker", Count: 2, Demand: gpuCount(4)}, {Name: "leader", Count: 1, Demand: gpuCount(1)}}}
}

func spelled(placements []engine.Placement) (texts []string) {
	for _, p := range placements {
		texts = append(texts, fmt.Sprint(p.Role, " ", p.Candidate, " ×", p.Count))
	}
	return texts
}

func TestBadRolesNameTheirField(t *testing.T) {
	for want, change := range map[string]func(*engine.Request){
		"roles and count are both set":                     func(r *engine.Request) { r.Count = 1 },
		"roles and demand are both set":                    func(r *engine.Request) { r.Demand = gpuCount(1) },
		"roles lists 0 roles":                              func(r *engine.Request) { r.Roles = r.Roles[:0] },
		"roles lists 34 roles":                             func(r *engine.Request) { r.Roles = slices.Repeat(r.Roles, 17) },
		`roles[1].name is "worker", like that of roles[0]`: func(r *engine.Request) { r.Roles[1].Name = "worker" },
		"roles[1].name is empty":                           func(r *engine.Request) { r.Roles[1].Name = "" },
		"roles[0].count is 0":                              func(r *engine.Request) { r.Roles[0].Count = 0 },
		"roles have 100001 members together":               func(r *engine.Request) { r.Roles[0].Count = engine.MaxCount },
		`roles[0].demand["gpu"] is out of range`:           func(r *engine.Request) { r.Roles[0].Demand = gpuCount(-1) },
		"roles[0].spec has the key topology":               func(r *engine.Request) { r.Roles[0].Spec = map[string]json.RawMessage{"topology": []byte("{}")} },
	} {
		r := trainingJob()
		change(&r)
		require.ErrorIs(t, r.Validate(), engine.ErrInvalid, want)
		assert.ErrorContains(t, r.Validate(), want)
	}
}

func TestALeaderYieldsItsBestPlaceToTheWorkers(t *testing.T) {
	r := setUp(t, scorers(engine.Scorer{Plugin: plugin(t, "s", scoring(map[string]float64{"large": 1, "small": 0.5}))}),
		withGPUs("large", 8), withGPUs("tiny", 1), withGPUs("small", 2))
	d := r.place(trainingJob())
	assert.Equal(t, []string{"worker large ×2", "leader small ×1"}, spelled(d.Placements))
	assert.Equal(t, gpuCount(9), r.Use(engine.DefaultQueue))

	assert.Equal(t, d.Placements, r.place(trainingJob()).Placements, "a repeat")
	other := trainingJob()
	other.Roles[1].Labels = map[string]string{"a": "b"}
	_, err := r.Schedule(t.Context(), other)
	require.ErrorIs(t, err, engine.ErrConflict)

	other.ID = "second"
	refused := r.decide(other, engine.Explain())
	assert.Equal(t, "only 1 of 3 members fit; then for the role worker, 0 of 3 candidates fit: 3 insufficient gpu", refused.Reason)
	assert.Equal(t, "worker", refused.Explain.Role)
	assert.Equal(t, gpuCount(9), r.Use(engine.DefaultQueue))
}

func TestPluginsSeeEachRoleAsARequestOfItsOwn(t *testing.T) {
	var heard []string
	describe := func(b *sdk.Batch) string {
		part, _ := b.Request().Label("part")
		app, _ := b.Request().Label("app")
		return fmt.Sprint(app, "/", part, " ", b.Request().Demand("gpu"), " ", string(b.Request().Spec("key")))
	}
	p := plugin(t, "p", filterFunc(func(b *sdk.Batch, _ *sdk.Verdicts) error {
		heard = append(heard, fmt.Sprint("filter ", describe(b), " ", b.Members(sdk.MemberQuery{Label: "part", Value: "head"})))
		return nil
	}), listenFunc(func(b *sdk.Batch, cause sdk.Cause) error {
		heard = append(heard, fmt.Sprint("notice ", cause, " ", describe(b), " ", b.Affected()))
		return nil
	}))
	r, job := setUp(t, filters(p), withGPUs("n", 9)), trainingJob()
	job.Labels, job.Spec = map[string]string{"app": "x", "part": "body"}, map[string]json.RawMessage{"key": []byte("1")}
	job.Roles[1].Labels, job.Roles[1].Spec = map[string]string{"part": "head"}, map[string]json.RawMessage{"key": []byte("2"), "kye": []byte("3")}
	assert.Equal(t, []string{`no plugin of the profile default reads the spec key "kye"; did you mean "key"?`}, r.place(job).Warnings)
	require.NoError(t, r.ReleasePart("train", engine.Placement{Candidate: "n", Count: 1, Role: "leader"}))
	assert.Equal(t, []string{
		"filter x/head 1 2 [0]", "filter x/body 4 1 [1]", "filter x/body 4 1 [1]",
		"notice 0 x/body 4 1 [2]", "notice 0 x/head 1 2 [1]", "notice 1 x/head 1 2 [1]",
	}, heard)
	assert.Equal(t, gpuCount(8), r.Use(engine.DefaultQueue))
}

func TestAReservationWithRolesIsRestoredAndGrows(t *testing.T) {
	r := setUp(t, engine.Profile{}, withGPUs("n", 20))
	restore := func(placements ...engine.Placement) error {
		return r.Restore(engine.Reservation{Request: trainingJob(), Placements: placements})
	}
	require.ErrorContains(t, restore(engine.Placement{Candidate: "n", Count: 1}), "want one of the request's roles")
	require.ErrorContains(t, restore(engine.Placement{Candidate: "n", Count: 2, Role: "leader"}), `2 members of the role "leader", whose count is 1`)
	require.NoError(t, restore(engine.Placement{Candidate: "n", Count: 2, Role: "worker"}))

	only := func(role int) engine.Request {
		job := trainingJob()
		job.Roles = job.Roles[role : role+1]
		job.Roles[0].Count = 1
		return job
	}
	for _, wrong := range []engine.Request{only(0), {ID: "train", Demand: gpuCount(1)}} {
		_, err := r.Schedule(t.Context(), wrong, engine.Growing())
		require.ErrorIs(t, err, engine.ErrConflict)
	}
	r.place(only(1), engine.Growing())
	res, err := r.Reservation("train")
	require.NoError(t, err)
	assert.Equal(t, []string{"worker n ×2", "leader n ×1"}, spelled(res.Placements))
}

func pickerWith(t *testing.T, m abi.Manifest, pick pickFunc) engine.Profile {
	m.ABI, m.Name, m.Hooks = abi.Version, "p", []abi.Hook{abi.HookPick}
	start := func(context.Context, sdk.Config) (*sdk.Instance, error) { return &sdk.Instance{Picker: pick}, nil }
	return picker(started(t, "p", sdk.Plugin{Manifest: m, Start: start}, ""))
}

func TestAPickerThatSeesOneRoleAtATimeCannotBindThem(t *testing.T) {
	first := pickFunc(func(_ *sdk.Batch, p *sdk.Picks) error { p.Place(0, 1); return nil })
	r, job := setUp(t, pickerWith(t, abi.Manifest{SpecKeys: []string{"topology"}}, first), withGPUs("n", 9)), trainingJob()
	r.place(job, engine.DryRun())
	job.Spec = map[string]json.RawMessage{"topology": []byte(`{"mode": "required", "level": "rack"}`)}
	_, err := r.Schedule(t.Context(), job)
	require.ErrorIs(t, err, engine.ErrInvalid)
	assert.ErrorContains(t, err, "the picker p places one role at a time")
}

func TestAPickerOfRolesSeesEachAndIsNotTrusted(t *testing.T) {
	var answer []sdk.RolePick
	var saw string
	r := setUp(t, pickerWith(t, abi.Manifest{Roles: true}, func(b *sdk.Batch, p *sdk.Picks) error {
		saw = fmt.Sprint(b.Request().Roles(), b.Request().Needs("worker"), b.RoomFor("leader"), b.RoomFor("worker"), b.RoomFor("other"), b.RoomBesideLeader(), b.Free("gpu"))
		p.Roles = append(p.Roles, answer...)
		return nil
	}), withGPUs("large", 8), withGPUs("none", 0), withGPUs("small", 2))
	const leader, worker, large, small = 0, 1, 0, 1
	pick := func(role, index, members uint32) sdk.RolePick {
		return sdk.RolePick{Role: role, Index: index, Members: members}
	}
	for want, picks := range map[string][]sdk.RolePick{
		"picked candidate 2 for role 0":                  {pick(leader, 2, 1)},
		"picked candidate 0 for role 2":                  {pick(2, large, 1)},
		`placed 1 members of the role "worker"; want`:    {pick(leader, small, 1), pick(worker, large, 1)},
		`placed the role "worker" on "small", which has`: {pick(leader, small, 1), pick(worker, small, 2)},
		"picked candidate 0 twice":                       {pick(leader, small, 1), pick(worker, large, 1), pick(worker, large, 1)},
		"which has room for fewer":                       {pick(leader, large, 1), pick(worker, large, 2)}, // it keeps to that, although the two don't fit together
	} {
		answer = picks
		assert.Contains(t, r.decide(trainingJob()).Reason, want)
		assert.Empty(t, r.Use(engine.DefaultQueue))
	}
	answer = []sdk.RolePick{pick(worker, large, 2), pick(leader, small, 1)}
	assert.Equal(t, []string{"worker large ×2", "leader small ×1"}, spelled(r.place(trainingJob()).Placements))
	assert.Equal(t, "[{leader 1} {worker 2}] [{gpu 4}] [1 1] [2 0] [0 0] [1 0] [8000 2000]", saw)
}

// The filter gives no room, so only trying tells that a candidate takes two members.
func TestAFilterThatOnlyRejectsHoldsAcrossRoles(t *testing.T) {
	twoAtMost := plugin(t, "two", abi.Pure, filterFunc(func(b *sdk.Batch, v *sdk.Verdicts) error {
		for i, members := range b.Members(sdk.MemberQuery{}) {
			if members >= 2 {
				v.Reject(i, "has two")
			}
		}
		return nil
	}))
	p := filters(twoAtMost)
	p.Scorers = []engine.Scorer{{Plugin: plugin(t, "s", scoring(map[string]float64{"large": 1}))}}
	assert.Equal(t, []string{"worker large ×2", "leader small ×1"}, spelled(setUp(t, p, withGPUs("large", 99), withGPUs("small", 1)).place(trainingJob()).Placements))
	assert.Equal(t, engine.StatusUnschedulable, setUp(t, p, withGPUs("large", 99)).decide(trainingJob()).Status)
}

func TestAPureFilterOfAStatefulPluginIsCachedAndItsScorerIsNot(t *testing.T) {
	var filtered, scored int
	m := abi.Manifest{ABI: abi.Version, Name: "p", Class: abi.Stateful, PureFilter: true, Hooks: []abi.Hook{abi.HookFilter, abi.HookScore}}
	p := started(t, "p", sdk.Plugin{Manifest: m, Start: func(context.Context, sdk.Config) (*sdk.Instance, error) {
		return &sdk.Instance{
			Filter: filterFunc(func(b *sdk.Batch, _ *sdk.Verdicts) error { filtered += b.Len(); return nil }),
			Scorer: scoreFunc(func(b *sdk.Batch, _ []float64) error { scored += b.Len(); return nil }),
		}, nil
	}}, "")
	r := setUp(t, engine.Profile{Filters: []engine.Filter{{Plugin: p}}, Scorers: []engine.Scorer{{Plugin: p}}})
	for i := range 100 {
		require.NoError(t, r.Put(withGPUs(fmt.Sprint(i), 1)))
	}
	for range 20 {
		r.place(engine.Request{ID: "r"}, engine.DryRun())
	}
	assert.Equal(t, 2000, scored)
	assert.Less(t, filtered, scored/2) // the first calls and the spot checks remain
}
