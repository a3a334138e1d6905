package engine

import (
	"fmt"
	"math"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/pool"
	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/sdk"
)

// clamp brings a scorer's scores into [0, 1], in place, and tells the observer of those that were out of range.
// If the profile makes such a score an error, the scorer has failed, and its scores are not usable.
func (c *cycle) clamp(s *scorer, scores []float64) (usable bool, err error) {
	outside, example := s.scale(scores)
	if outside > 0 && s.strict {
		fault := &sdk.Fault{Kind: sdk.FaultOutOfRange, Message: fmt.Sprintf("%d of %d scores are out of range, such as %v", outside, len(scores), example)}
		_, err := c.interpret(s.step, s.plugin.pool.Fail(pool.Call{Caller: s.step, Hook: abi.HookScore}, fault))
		return false, err
	}
	if clamped := c.engine.options.Observer.Clamped; outside > 0 && clamped != nil {
		clamped(ClampEvent{s.PluginRef, outside})
	}
	if c.explainingRound() {
		c.scored = appendCopy(c.scored, scored{s, c.buffers.rawScores, scores})
	}
	return true, nil
}

// needsNoScaling reports whether scale would leave scores as they are, as long as they lie in [0, 1].
func (s *scorer) needsNoScaling() bool {
	return s.normalizer == abi.NormalizeNone && s.span == abi.Range{0, 1} && !s.reverse
}

// scale maps the scorer's range to [0, 1]. If the engine normalizes, the scores themselves give that range.
// It clamps the scores that lie outside, counts them, and returns one as an example.
func (s *scorer) scale(scores []float64) (outside int, example float64) {
	low, high := s.span[0], s.span[1]
	level := -1.0 // what every finite score becomes, if they cannot be told apart
	switch s.normalizer {
	case abi.NormalizeMinMax:
		low, high = finiteBounds(scores)
		if low >= high {
			level = 1
		}
	case abi.NormalizeMax:
		low = 0
		_, high = finiteBounds(scores)
		if high <= 0 {
			level = 0
			if s.reverse {
				level = 1
			}
		}
	}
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
			scores[i], outside, example = 0, outside+1, x
			continue
		default:
			score, outside, example = min(max(score, 0), 1), outside+1, x
		}
		if s.reverse {
			score = 1 - score
		}
		scores[i] = math.Abs(score) // never −0
	}
	return outside, example
}

func finiteBounds(scores []float64) (low, high float64) {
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
