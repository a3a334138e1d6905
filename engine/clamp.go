package engine

import (
	"fmt"
	"math"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/pool"
	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/internal/kernel"
	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/vec"
)

// clamp brings a scorer's scores into [0, 1], in place, and tells the observer of those that were out of range.
// If the profile makes such a score an error, the scorer has failed, and its scores are not usable.
func (c *cycle) clamp(s *scorer, scores []float64) (usable bool, err error) {
	outside, example := s.scale(scores, c.buffers.clamped[:0])
	c.buffers.clamped = outside
	if len(outside) > 0 && s.strict {
		fault := &sdk.Fault{Kind: sdk.FaultOutOfRange, Message: fmt.Sprintf("%d of %d scores are out of range, such as %v", len(outside), len(scores), example)}
		_, err := c.interpret(s.step, s.plugin.pool.Fail(pool.Call{Caller: s.step, Hook: abi.HookScore}, fault))
		return false, err
	}
	if c.recording != changedRows { // the leaderboard has the count for all rows
		c.reportClamped(s, len(outside))
	}
	if c.keepsRound() {
		c.scored = appendCopy(c.scored, scored{s, c.buffers.rawScores, scores, outside})
	}
	return true, nil
}

func (c *cycle) reportClamped(s *scorer, scores int) {
	if clamped := c.engine.options.Observer.Clamped; scores > 0 && clamped != nil {
		clamped(ClampEvent{s.PluginRef, scores})
	}
}

// These scale scores that all lie in the range. Its lower end and its width are the numbers.
var (
	scaled   = vec.Compile(vec.Column(0).Sub(vec.Number(0)).Div(vec.Number(1)))
	reversed = vec.Compile(vec.Const(1).Sub(vec.Column(0).Sub(vec.Number(0)).Div(vec.Number(1))))
)

// scale maps the scorer's range to [0, 1]. If the engine normalizes, the scores themselves give that range.
// It clamps the scores that lie outside, appends their indices to a list, and returns one as an example.
func (s *scorer) scale(scores []float64, outside []int) (_ []int, example float64) {
	found := kernel.BoundsOf(scores)
	low, high := s.span[0], s.span[1]
	level := -1.0 // what every finite score becomes, if they cannot be told apart
	switch s.normalizer {
	case abi.NormalizeMinMax:
		low, high = finiteWithin(found, scores)
		if low >= high {
			level = 1
		}
	case abi.NormalizeMax:
		low = 0
		_, high = finiteWithin(found, scores)
		if high <= 0 {
			level = 0
			if s.reverse {
				level = 1
			}
		}
	}
	if level >= 0 || found.NaN || found.Low < low || found.High > high || math.IsInf(high-low, 0) {
		return s.scaleEach(scores, low, high, level, outside)
	}
	formula := scaled
	if s.reverse {
		formula = reversed
	} else if low == 0 && high == 1 {
		return outside, 0
	}
	formula.Eval(scores, &vec.Inputs{Columns: [][]float64{scores}, Numbers: []float64{low, high - low}})
	return outside, 0
}

func (s *scorer) scaleEach(scores []float64, low, high, level float64, outside []int) (_ []int, example float64) {
	shrink := 1.0 // halves a range whose width would overflow
	if math.IsInf(high-low, 0) {
		shrink = 0.5
	}
	origin, width := low*shrink, float64(high*shrink)-float64(low*shrink)
	for i, x := range scores {
		score := (float64(x*shrink) - origin) / width
		switch {
		case x >= low && x <= high && level < 0: // in range
		case level >= 0 && table.IsFinite(x):
			scores[i] = level
			continue
		case !table.IsFinite(x): // a missing price must not win, reversed or not
			scores[i], outside, example = 0, append(outside, i), x
			continue
		default:
			score, outside, example = min(max(score, 0), 1), append(outside, i), x
		}
		if s.reverse {
			score = 1 - score
		}
		scores[i] = score
	}
	return outside, example
}

// finiteBounds returns the lowest and the highest finite score. If there is none, low is above high.
func finiteBounds(scores []float64) (low, high float64) {
	return finiteWithin(kernel.BoundsOf(scores), scores)
}

func finiteWithin(all kernel.Bounds, scores []float64) (low, high float64) {
	if table.IsFinite(all.Low) && table.IsFinite(all.High) {
		return all.Low, all.High
	}
	low, high = math.MaxFloat64, -math.MaxFloat64
	for _, x := range scores {
		if x < low && x >= -math.MaxFloat64 {
			low = x
		}
		if x > high && x <= math.MaxFloat64 {
			high = x
		}
	}
	return low, high
}
