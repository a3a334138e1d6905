package engine

import (
	"fmt"
	"math"
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// scored is one scorer's answer, kept for an explanation.
type scored struct {
	scorer      *scorer
	raw, scores []float64
}

// score gives each survivor the weighted mean of the scorers that answer.
func (c *cycle) score() error {
	c.totals, c.scored = resized(c.totals, len(c.rows)), c.scored[:0]
	clear(c.totals)
	if len(c.rows) == 0 {
		return nil
	}
	weights := 0.0
	for _, s := range c.profile.scorers {
		answered, err := c.askScorer(s)
		if err != nil {
			return err
		}
		if answered && s.weight > 0 {
			weights += s.weight
			weigh(c.totals, c.scores, s.weight)
		}
	}
	if weights > 0 && weights != 1 {
		for i := range c.totals {
			c.totals[i] /= weights
		}
	}
	return nil
}

func weigh(totals, scores []float64, weight float64) {
	totals = totals[:len(scores)]
	for i, score := range scores {
		totals[i] += float64(weight * score) // not fused, so that every processor agrees
	}
}

func (c *cycle) callScorer(s *scorer) (answered bool, err error) {
	c.scores = resized(c.scores, len(c.rows))
	clear(c.scores)
	return c.consult(s.step, abi.HookScore, func(in *sdk.Instance, b *sdk.Batch) error { return in.Scorer.Score(b, c.scores) })
}

// askScorer scores, normalizes and clamps. An answer leaves scores in [0, 1].
func (c *cycle) askScorer(s *scorer) (answered bool, err error) {
	if answered, err = c.rawScores(s); !answered {
		return false, err
	}
	var raw []float64
	if c.explainingRound() {
		raw = slices.Clone(c.scores)
	}
	if s.normalizeHook {
		answered, err = c.consult(s.step, abi.HookNormalize, func(in *sdk.Instance, b *sdk.Batch) error { return in.Normalizer.Normalize(b, c.scores) })
		if !answered {
			return false, err
		}
	}
	if outside, example := s.scale(c.scores); outside > 0 && s.strict {
		fault := &sdk.Fault{Kind: sdk.FaultOutOfRange, Message: fmt.Sprintf("%d of %d scores are out of range, such as %v", outside, len(c.scores), example)}
		return false, c.settle(s.step, c.report(s.step, abi.HookScore, fault, false))
	} else if clamped := c.engine.options.Observer.Clamped; outside > 0 && clamped != nil {
		clamped(ClampEvent{s.PluginRef, outside})
	}
	if raw != nil {
		c.scored = append(c.scored, scored{s, raw, slices.Clone(c.scores)})
	}
	return true, nil
}

// scale brings scores into [0, 1], and counts those that it had to clamp.
func (s *scorer) scale(scores []float64) (outside int, example float64) {
	low, high := s.span[0], s.span[1]
	level := -1.0 // what every finite score becomes, if they cannot be told apart
	switch s.normalizer {
	case abi.NormalizeMinMax:
		if low, high = finiteBounds(scores); low >= high {
			level = 1
		}
	case abi.NormalizeMax:
		low = 0
		if _, high = finiteBounds(scores); high <= 0 {
			if level = 0; s.reverse {
				level = 1
			}
		}
	default:
		if low == 0 && high == 1 && !s.reverse && allInUnitRange(scores) {
			return 0, 0
		}
	}
	shrink := 1.0
	if math.IsInf(high-low, 0) {
		shrink = 0.5
	}
	origin, width := low*shrink, float64(high*shrink)-float64(low*shrink)
	for i, x := range scores {
		score := (float64(x*shrink) - origin) / width
		switch {
		case level >= 0 && isFinite(x):
			scores[i] = level
			continue
		case x >= low && x <= high && level < 0:
		case !isFinite(x): // a missing price must not win, reversed or not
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

// allInUnitRange compares bits, which orders the floats from +0 up and puts
// the negative and NaN above them all.
func allInUnitRange(scores []float64) bool {
	var highest uint64
	for _, x := range scores {
		highest = max(highest, math.Float64bits(x))
	}
	return highest <= math.Float64bits(1)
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
