package rules

import (
	"math"
	"slices"

	"github.com/berth-scheduler/berth/sdk"
)

// A limit keeps a pod from where too many members have a mark. See [Neighbours].
type limit struct {
	Mark string `json:"mark"`
	// Over is the node label that makes a domain. Without it, each node is one.
	Over string `json:"over,omitempty"`
	// Most is how many marked members a domain may have once the pod is there.
	Most int `json:"most"`
	// Own is set if the pod has the mark itself.
	Own bool `json:"own,omitempty"`
	// Skew adds to Most the count of the emptiest domain, as long as there are MinDomains.
	Skew       bool   `json:"skew,omitempty"`
	MinDomains int    `json:"min_domains,omitempty"`
	Reason     string `json:"reason"`
}

type limitFilter struct {
	key  string
	spec sdk.Spec[[]limit]
}

func (f *limitFilter) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	limits, err := f.spec.Read(b, f.key)
	if limits == nil || err != nil {
		return err
	}
	// A domain that has no room still counts as the emptiest.
	if slices.ContainsFunc(*limits, func(l limit) bool { return l.Skew }) && !b.IncludeFull() {
		return nil
	}
	for _, l := range *limits {
		counts, most, reached := b.Members(sdk.MemberQuery{Over: l.Over, Label: l.Mark, Value: marked}), l.Most, v.Reason(l.Reason)
		if l.Skew {
			most += l.emptiest(b, counts, v)
		}
		for i, count := range counts {
			switch room := most - int(count); {
			case room < 0 || room == 0 && l.Own:
				v.RejectFor(i, reached)
			case l.Own:
				v.LimitRoom(i, room)
			default: // with a room, the engine need not ask again for each member
				v.LimitRoom(i, math.MaxInt32)
			}
		}
	}
	return nil
}

// emptiest also rejects the nodes that are in no domain.
func (l limit) emptiest(b *sdk.Batch, counts []uint32, v *sdk.Verdicts) int {
	fewest, domains := math.MaxInt32, map[uint32]bool{}
	for i, domain := range b.Label(l.Over).Codes() {
		if domain == sdk.Missing {
			v.Reject(i, "without the label "+l.Over+" that the pod is spread over")
		} else {
			fewest, domains[domain] = min(fewest, int(counts[i])), true
		}
	}
	if len(domains) < max(l.MinDomains, 1) {
		return 0
	}
	return fewest
}
