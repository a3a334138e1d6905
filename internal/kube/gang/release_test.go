package gang

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/kube/objects"
)

func TestWhatHappensToAPlanNext(t *testing.T) {
	taken := errors.New("the room has been taken")
	plan := func(second ...option) pods { return onePlan(pod("a", 3, seated("a1", 0)), pod("b", 3, second...)) }
	for name, c := range map[string]struct {
		group  pods
		broken error
		waited time.Duration
		want   verdict
		why    string
	}{
		"a new plan waits":                      {group: plan(seated("a2", 1)), waited: settleTime - 1, want: verdictWait},
		"a settled plan is pinned":              {group: plan(seated("a2", 1)), waited: settleTime, want: verdictPin},
		"it is withdrawn if a pod is gone":      {group: plan(seated("a2", 1), deleted), want: verdictWithdraw, why: "one of its pods is gone"},
		"it is withdrawn if its room is gone":   {group: plan(seated("a2", 1)), broken: taken, waited: settleTime, want: verdictWithdraw, why: taken.Error()},
		"it is withdrawn if a node is gone":     {group: plan(seated("gone", 1)), want: verdictWithdraw, why: "the node gone is no longer eligible"},
		"it is withdrawn if a node is cordoned": {group: plan(seated("c1", 1)), want: verdictWithdraw, why: "the node c1 is no longer eligible"},
		"after one pin it is carried through":   {group: plan(pinned("c1", 1)), broken: taken, waited: settleTime, want: verdictPin},
		"it stays if the lost room may be another plan's": {
			group: append(plan(seated("a2", 1)), pod("c", 3, pinned("b1", 2))), broken: taken, waited: settleTime, want: verdictPin,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, nodes := rosterOf(t, c.group...), cluster()
			r.Broken, nodes["c1"].Spec.Unschedulable = c.broken, true
			step, why := judgePlan(r, gatedByPlanner(r)["a"], nodes, c.waited)
			assert.Equal(t, c.want, step)
			if c.why == "" {
				assert.NoError(t, why)
			} else {
				assert.EqualError(t, why, c.why)
			}
		})
	}
}

func TestOnlySeatedPodsThatAreGatedAreReleasedPlanByPlan(t *testing.T) {
	first := onePlan(pod("a", 5, pinned("a1", 0)), pod("b", 5, seated("a1", 1)), pod("c", 5, seated("a2", 2)))
	gated := gatedByPlanner(rosterOf(t, append(first, pod("x", 5, seated("b1", 3)), pod("y", 5))...))
	require.Len(t, gated, 2)
	assert.Equal(t, []string{"b", "c"}, namesOf(gated["a"]))
	assert.Equal(t, []string{"x"}, namesOf(gated["x"]))
}

func TestWhatAPinWrites(t *testing.T) {
	const pin = `"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a1"]}]`
	either := spec(t, `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
		{matchExpressions: [{key: ssd, operator: Exists}]}, {matchExpressions: [{key: nvme, operator: Exists}]}]}}}`)
	for name, c := range map[string]struct {
		group              pods // the last is pinned
		annotations, terms string
	}{
		"the pod with the plan keeps it": {pods{pod("a", 1, seated("a1", 0))}, ``, `{` + pin + `}`},
		"another pod gets its own seat": {
			onePlan(pod("a", 2, seated("b1", 0)), pod("b", 2, seated("a1", 1))),
			`, "annotations": {"berth.io/plan": "{\"version\":1,\"size\":2,\"seats\":{\"b\":{\"node\":\"a1\",\"slot\":1}}}"}`, `{` + pin + `}`,
		},
		"an empty term stays empty": {
			pods{pod("a", 1, seated("a1", 0), spec(t, `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{}, {matchExpressions: [{key: ssd, operator: Exists}]}]}}}`))}, ``,
			`{}, {"matchExpressions": [{"key": "ssd", "operator": "Exists"}], ` + pin + `}`,
		},
		"every term of an affinity gets the pin": {
			pods{pod("a", 1, seated("a1", 0), either)}, ``,
			`{"matchExpressions": [{"key": "ssd", "operator": "Exists"}], ` + pin + `}, {"matchExpressions": [{"key": "nvme", "operator": "Exists"}], ` + pin + `}`,
		},
	} {
		p := c.group[len(c.group)-1]
		p.ResourceVersion = "7"
		before := p.DeepCopy()
		assert.JSONEq(t, `{"metadata": {"resourceVersion": "7"`+c.annotations+`}, "spec": {"schedulingGates": [],
			"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [`+c.terms+`]}}}}}`, string(objects.MustJSON(pinPatch(p))), name)
		assert.Equal(t, before, p.Pod, "the mirror's pod is left as it was: "+name)
	}
}

func TestWhenTheMirrorShowsAWrite(t *testing.T) {
	for name, c := range map[string]struct {
		seen, written string
		want          bool
	}{
		"the same version":                   {"10", "10", true},
		"a later version":                    {"10", "9", true},
		"one beyond 64 bits":                 {"100000000000000000000", "9", true},
		"not an earlier version":             {"9", "10", false},
		"not a version that isn't a number":  {"1x1", "10", false},
		"not a version with a leading zero":  {"009", "10", false},
		"not if the write's version is lost": {"10", "", false},
	} {
		assert.Equal(t, c.want, versionAtLeast(c.seen, c.written), name)
	}
}
