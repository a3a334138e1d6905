package gang

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

func TestAPreemptorsVictimsGoTogetherOrNotAtAll(t *testing.T) {
	at := func(stage preemptionStage) preemption { return preemption{"p", stage} }
	decided, checked, cleared, begun, none := at(preemptionDecided), at(preemptionChecked), at(preemptionCleared), at(preemptionBegun), preemption{}
	for name, c := range map[string]struct {
		before, after [2]preemption
		edit          func(c *Controller)
	}{
		"both are cleared once both are checked": {before: [2]preemption{checked, checked}, after: [2]preemption{cleared, cleared}},
		"one waits for the other's check":        {before: [2]preemption{checked, decided}, after: [2]preemption{checked, decided}},
		"both wait for the promise":              {[2]preemption{checked, checked}, [2]preemption{checked, checked}, func(c *Controller) { c.gangs["p"].promiseIsOut = false }},
		"one is called off with the other":       {before: [2]preemption{checked, none}},
		"unless it has begun":                    {before: [2]preemption{begun, none}, after: [2]preemption{begun, none}},
		"both are when the preemptor is gone":    {before: [2]preemption{checked, cleared}, edit: func(c *Controller) { delete(c.gangs, "p") }},
		"and when one budget allows only one": {before: [2]preemption{checked, checked}, edit: func(c *Controller) {
			budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "ns"}, Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 1}}
			budget.Spec.Selector = new(metav1.LabelSelector)
			require.NoError(t, c.budgets.store.Add(budget))
		}},
	} {
		victim := func(p preemption) *gang {
			return &gang{roster: rosterOf(t, pod("a", 1, bound("a1", 0))), progress: progress{preemption: p}}
		}
		a, b := victim(c.before[0]), victim(c.before[1])
		controller := &Controller{gangs: map[string]*gang{"a": a, "b": b, "p": {progress: progress{victims: []string{"a", "b", "gone"}, promiseIsOut: true}}}}
		controller.budgets.store, controller.budgets.synced = cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}), true
		if c.edit != nil {
			c.edit(controller)
		}
		controller.reviewPreemptions(now)
		got := [2]preemption{a.preemption, b.preemption}
		assert.Equal(t, c.after, got, name)
	}
}
