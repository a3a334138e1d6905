package gang

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/berth-scheduler/berth/internal/kube/objects"
)

func TestWhoIsOverdue(t *testing.T) {
	const timeout = time.Minute
	running := pod("a", 2, bound("a1", 0))
	gated, unbound := pods{running, pod("b", 2, seated("a2", 1))}, pods{running, pod("b", 2, pinned("a2", 1))}
	replacing, faulty := pods{running, pod("b", 2)}, pods{running, pod("b", 3)}
	settled, incomplete := pods{running, pod("b", 2, bound("a2", 1))}, pods{pod("b", 2)}
	for name, c := range map[string]struct {
		passes []pods // the group at each pass; they are just over half a timeout apart
		late   bool   // whether b is overdue at the last
	}{
		"a pinned pod that stays unbound":      {[]pods{unbound, unbound, unbound}, true},
		"a seated pod that stays gated":        {[]pods{gated, gated, gated}, true},
		"a replacement that finds no room":     {[]pods{replacing, replacing, replacing}, true},
		"not before the timeout":               {[]pods{unbound, unbound}, false},
		"not at first sight, however old":      {[]pods{{running, pod("b", 2, pinned("a2", 1), aged(time.Hour))}}, false},
		"getting a seat restarts the timeout":  {[]pods{replacing, gated, gated}, false},
		"being pinned restarts the timeout":    {[]pods{gated, unbound, unbound}, false},
		"a withdrawn plan's time is forgotten": {[]pods{gated, replacing, gated}, false},
		"never a bound pod":                    {[]pods{settled, settled, settled}, false},
		"never a pod of a group without seats": {[]pods{incomplete, incomplete, incomplete}, false},
		"never a replacement that is refused":  {[]pods{faulty, faulty, faulty}, false},
	} {
		t.Run(name, func(t *testing.T) {
			var known map[stage]time.Time
			for i, group := range c.passes {
				r := rosterOf(t, group...)
				starts, late := overdue(r, find(r).replacements, known, now.Add(time.Duration(i)*(timeout/2+time.Second)), timeout)
				known = starts
				if c.late && i == len(c.passes)-1 {
					assert.Same(t, group[1].Pod, late)
				} else {
					assert.Nil(t, late)
				}
			}
		})
	}
}

func TestWhomAnEvictionTakes(t *testing.T) {
	for name, c := range map[string]struct {
		group          pods
		bound, unbound []string
	}{
		"every seated pod":             {pods{pod("a", 3, seated("a1", 0)), pod("b", 3, bound("a2", 1)), pod("c", 3, pinned("b1", 2))}, []string{"b"}, []string{"a", "c"}},
		"not a pod without a seat":     {pods{pod("a", 2, bound("a1", 0)), pod("x", 2)}, []string{"a"}, nil},
		"not one that is already over": {pods{pod("a", 2, bound("a1", 0), succeeded), pod("b", 2, bound("a2", 1), deleted)}, nil, nil},
	} {
		bound, unbound := victims(rosterOf(t, c.group...))
		assert.Equal(t, c.bound, namesOf(bound), name)
		assert.Equal(t, c.unbound, namesOf(unbound), name)
	}
}

func TestWhenAMemberIsStranded(t *testing.T) {
	nodes, healthy := cluster(), pod("a", 2, bound("a1", 0))
	nodes["c1"].Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	known := strandings(rosterOf(t, healthy, pod("b", 2, bound("c1", 1))), nodes, nil, now)
	for name, c := range map[string]struct {
		group pods
		nodes map[string]*corev1.Node
		still bool
	}{
		"while its node is not ready":                      {pods{healthy, pod("b", 2, bound("c1", 1))}, nodes, true},
		"while it cannot stop":                             {pods{healthy, pod("b", 2, bound("c1", 1), deleted)}, nodes, true},
		"while nothing replaces it":                        {pods{healthy}, nodes, true},
		"not once its node is back":                        {pods{healthy, pod("b", 2, bound("c1", 1))}, cluster(), false},
		"nor once its replacement has succeeded":           {pods{healthy, pod("b", 2, bound("c1", 1), deleted), pod("x", 2, bound("a2", 1), succeeded, aged(0))}, nodes, false},
		"but an earlier success in its slot doesn't count": {pods{healthy, pod("b", 2, bound("c1", 1)), pod("x", 2, bound("a2", 1), succeeded, aged(time.Hour))}, nodes, true},
		"not once it is replaced":                          {pods{healthy, pod("b", 2, bound("c1", 1), deleted), pod("x", 2, seated("a2", 1))}, nodes, false},
	} {
		later := strandings(rosterOf(t, c.group...), c.nodes, known, now.Add(time.Hour))
		if assert.Equal(t, c.still, len(later) == 1, name) && c.still {
			assert.Equal(t, now, later[1].since, name)
		}
	}
}

func TestFailedNodesAreAvoidedForLongerEachTime(t *testing.T) {
	var h history
	var all []string
	for i, lasts := range []time.Duration{2 * time.Minute, 4 * time.Minute, 8 * time.Minute, 8 * time.Minute} {
		all = append(all, fmt.Sprint("n", i))
		h.failed(all[i:])
		h.startBackOff(now, time.Minute)
		assert.Equal(t, all, h.avoided(now))
		assert.Equal(t, all, h.avoided(now.Add(lasts-1)))
		assert.Empty(t, h.avoided(now.Add(lasts)))
	}
	h.started()
	assert.Empty(t, h.avoided(now))
}

func TestABudgetMustAllowAllOfAGangsPods(t *testing.T) {
	gang := pods{pod("a", 3, bound("a1", 0)), pod("b", 3, bound("a1", 1)), pod("c", 3, pinned("a1", 2))}
	budget := func(group string, allowed int32) *policyv1.PodDisruptionBudget {
		b := &policyv1.PodDisruptionBudget{Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed}}
		b.Spec.Selector = metav1.SetAsLabelSelector(labels.Set{objects.GroupLabel: group})
		return b
	}
	assert.True(t, forbids(budget("g", 1), gang))
	assert.False(t, forbids(budget("g", 2), gang))
	assert.False(t, forbids(budget("other", 0), gang))
	assert.False(t, forbids(new(policyv1.PodDisruptionBudget), gang))
}

func TestAMarkFromAnEarlierPlacementDoesNotCount(t *testing.T) {
	marked := planned(func(p *objects.Plan) { p.PreemptedBy = "ns/urgent" })
	again := planned(func(p *objects.Plan) { p.Started = now })
	stuck := pod("old", 2, bound("c1", 0), marked, deleted)
	assert.Equal(t, "ns/urgent", rosterOf(t, stuck, pod("b", 2, bound("a1", 1))).markedFor())
	assert.Empty(t, rosterOf(t, stuck, pod("a", 2, bound("a1", 0), again), pod("b", 2, bound("a1", 1), again)).markedFor())
}

func TestWhenALostNodeIsNoReasonToEvict(t *testing.T) {
	down := func(names ...string) *fleet {
		f := &fleet{nodes: cluster(), notReady: map[string]bool{}}
		for _, name := range names {
			f.notReady[name] = true
		}
		return f
	}
	member := pod("b", 2, bound("c1", 1))
	assert.Empty(t, whyLeftAlone(member, down("c1", "b1")))
	assert.Contains(t, whyLeftAlone(member, down("c1", "b1", "a1")), "most nodes")
	assert.Contains(t, whyLeftAlone(pod("b", 1, bound("c1", 0)), down("c1")), "no other pod")
	assert.Contains(t, whyLeftAlone(pod("b", 2, bound("c1", 1), spec(t, `tolerations: [{operator: Exists}]`)), down("c1")), "tolerates")
	assert.Empty(t, whyLeftAlone(pod("b", 2, bound("c1", 1), spec(t, `tolerations: [{operator: Exists, tolerationSeconds: 300}]`)), down("c1")))
}

func TestAPodAloneInheritsTheHistoryOfTheOneThatItReplaces(t *testing.T) {
	alone := func(name string, index int) *roster {
		p := pod(name, 1, inJob("j", index), labelled(objects.GroupLabel, ""))
		return splitGroup(groupOf("pod:"+name, pods{p}), "gangs")[0]
	}
	c := &Controller{histories: cache.NewExpiring()}
	c.noteEviction(&gang{roster: alone("a", 0)}, []string{"a1"})
	assert.Empty(t, c.takeHistory(alone("other", 1)).failedOn)
	assert.Equal(t, []string{"a1"}, c.takeHistory(alone("b", 0)).failedOn)
}
