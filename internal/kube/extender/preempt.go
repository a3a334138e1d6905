package extender

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"
	wire "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth-scheduler/berth"
)

// A cost orders sets of victims as kube-scheduler does, but it counts all the pods of a gang that loses one.
type cost struct {
	budgetsBroken int64
	priority      int32
	pods          int
}

func (c cost) compare(other cost) int {
	return cmp.Or(cmp.Compare(c.budgetsBroken, other.budgetsBroken), cmp.Compare(c.priority, other.priority), cmp.Compare(c.pods, other.pods))
}

// preempt keeps the cheapest of the nodes on which the filters would pass the pod once the victims are gone.
func (e *Extender) preempt(ctx context.Context, args *wire.ExtenderPreemptionArgs) (*wire.ExtenderPreemptionResult, error) {
	if args.Pod == nil {
		return nil, malformed("Pod is missing")
	}
	kept, least := map[string]*wire.MetaVictims{}, cost{}
	err := e.asPod(args.Pod, func(r berth.Request) error {
		for node, victims := range victimsIn(args) {
			var uids []types.UID
			for _, victim := range victims.Pods {
				if victim != nil {
					uids = append(uids, types.UID(victim.UID))
				}
			}
			c := cost{budgetsBroken: victims.NumPDBViolations}
			c.priority, c.pods = e.Mirror.Cost(uids)
			if len(kept) > 0 && c.compare(least) > 0 {
				continue
			}
			outcomes, err := e.Mirror.Judge(ctx, args.Pod, r, []string{node}, uids...)
			if err != nil {
				return err
			}
			if !passes(outcomes[0]) {
				continue
			}
			if c != least {
				clear(kept)
			}
			kept[node], least = victims, c
		}
		return nil
	})
	if _, own := errors.AsType[podError](err); own {
		clear(kept)
		err = nil
	}
	return &wire.ExtenderPreemptionResult{NodeNameToMetaVictims: kept}, err
}

func victimsIn(args *wire.ExtenderPreemptionArgs) map[string]*wire.MetaVictims {
	all := map[string]*wire.MetaVictims{}
	for node, victims := range args.NodeNameToMetaVictims {
		if victims != nil {
			all[node] = victims
		}
	}
	for node, victims := range args.NodeNameToVictims {
		if victims == nil {
			continue
		}
		all[node] = &wire.MetaVictims{NumPDBViolations: victims.NumPDBViolations}
		for _, pod := range victims.Pods {
			if pod != nil {
				all[node].Pods = append(all[node].Pods, &wire.MetaPod{UID: string(pod.UID)})
			}
		}
	}
	return all
}
