// Package loadgap is a scorer that prefers the least loaded candidate. The
// others lose score in proportion to their extra requests, so a small gap in
// load leaves the choice to the other scorers.
//
//	config = { gap = 20 }   # the gap that scores 0 beside an idle candidate; default 20
//
//	load  = members + the metric queue_depth
//	score = 1 − min(1, (load − lowest) / (gap + lowest / 4))
//
// Members count from the moment of the pick, so a burst spreads out before any
// metric moves. The queue shows traffic that others sent. A member that waits
// counts twice, which suits a server that has no room left.
//
// A candidate whose metric is missing or stale is taken to have the longest
// queue of the batch, so that it doesn't look idle.
package loadgap

import (
	"errors"
	"math"

	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/parsed"
)

const (
	defaultGap = 20
	// shareOfLowest widens the gap under load, where a few requests more matter less.
	shareOfLowest = 0.25
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "load-gap",
		Version:     "1.0.0",
		Description: "Scores each candidate by how many more requests it has than the least loaded",
		Class:       sdk.Stateless, // not pure, because a score depends on the rest of the batch
		SpecKeys:    []string{},
	}, func() *scorer { return &scorer{gap: defaultGap} })
}

type scorer struct {
	gap int
}

func (s *scorer) Configure(c sdk.Config) error {
	if err := c.Read(parsed.Key("gap", &s.gap, parsed.Value.Count)); err != nil || s.gap > 0 {
		return err
	}
	return errors.New("config.gap is 0; want a number of requests, 1 or more")
}

func (s *scorer) Score(b *sdk.Batch, scores []float64) error {
	depths, longest := b.Metric("queue_depth"), 0.0
	for _, depth := range depths {
		if depth > longest { // false for a missing metric, which is NaN
			longest = depth
		}
	}
	loads, lowest := scores, math.Inf(1) // each load is replaced by its score below
	for i, members := range b.Members(sdk.MemberQuery{}) {
		depth := depths[i]
		if math.IsNaN(depth) {
			depth = longest
		}
		loads[i] = float64(members) + max(0, depth)
		lowest = min(lowest, loads[i])
	}
	widest := float64(s.gap) + float64(lowest*shareOfLowest)
	for i, load := range loads {
		scores[i] = 1 - min(1, (load-lowest)/widest)
	}
	return nil
}
