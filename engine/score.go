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

// appendCopy copies into the arrays of the element that it overwrites, if there is one.
func appendCopy(all []scored, s scored) []scored {
	all = slices.Grow(all, 1)[:len(all)+1]
	last := &all[len(all)-1]
	*last = scored{s.scorer, append(last.raw[:0], s.raw...), append(last.scores[:0], s.scores...)}
	return all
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
		if answered && !c.addInRange(s) {
			if answered, err = c.addScaled(s); err != nil {
				return err
			}
		}
		if answered {
			weights += s.weight
		}
	}
	if weights > 0 && weights != 1 {
		divide(c.totals, weights)
	}
	return nil
}

func divide(totals []float64, by float64) {
	for i := range totals {
		totals[i] /= by
	}
}

// weigh adds weighted scores to totals, into sums, and reports whether all lie in [0, 1].
func weigh(sums, totals, scores []float64, weight float64) (inRange bool) {
	const one = 0x3ff << 52
	sums, totals = sums[:len(scores)], totals[:len(scores)]
	// As bits, floats are in order from +0 up, with the negative and NaN above them all.
	var beyond uint64
	for i, score := range scores {
		beyond |= math.Float64bits(score) | (one - math.Float64bits(score))
		sums[i] = totals[i] + float64(weight*score) // not fused, so that every processor agrees
	}
	return beyond>>63 == 0
}

// addInRange is the usual case, in one pass: scores that need no scaling or clamping.
func (c *cycle) addInRange(s *scorer) (added bool) {
	if s.normalizer != abi.NormalizeNone || s.span != (abi.Range{0, 1}) || s.reverse || c.explainingRound() {
		return false
	}
	c.spare = resized(c.spare, len(c.totals))
	if added = weigh(c.spare, c.totals, c.scores, s.weight); added {
		c.totals, c.spare = c.spare, c.totals
	}
	return added
}

func (c *cycle) callScorer(s *scorer) (answered bool, err error) {
	c.scores = resized(c.scores, len(c.rows))
	clear(c.scores)
	return c.consult(s.step, abi.HookScore, func(in *sdk.Instance, b *sdk.Batch) error { return in.Scorer.Score(b, c.scores) })
}

// askScorer leaves scores as the plugin has them, after its own normalize hook.
func (c *cycle) askScorer(s *scorer) (answered bool, err error) {
	if answered, err = c.rawScores(s); answered && c.explainingRound() {
		c.raw = append(c.raw[:0], c.scores...)
	}
	if !answered || !s.normalizeHook {
		return answered, err
	}
	return c.consult(s.step, abi.HookNormalize, func(in *sdk.Instance, b *sdk.Batch) error { return in.Normalizer.Normalize(b, c.scores) })
}

// addScaled brings the scores into [0, 1] and adds them, unless being out of range fails the scorer.
func (c *cycle) addScaled(s *scorer) (added bool, err error) {
	if outside, example := s.scale(c.scores); outside > 0 && s.strict {
		fault := &sdk.Fault{Kind: sdk.FaultOutOfRange, Message: fmt.Sprintf("%d of %d scores are out of range, such as %v", outside, len(c.scores), example)}
		return false, c.settle(s.step, c.report(s.step, abi.HookScore, fault, false))
	} else if clamped := c.engine.options.Observer.Clamped; outside > 0 && clamped != nil {
		clamped(ClampEvent{s.PluginRef, outside})
	}
	if c.explainingRound() {
		c.scored = appendCopy(c.scored, scored{s, c.raw, c.scores})
	}
	weigh(c.totals, c.totals, c.scores, s.weight)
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
	}
	shrink := 1.0
	if math.IsInf(high-low, 0) {
		shrink = 0.5
	}
	origin, width := low*shrink, float64(high*shrink)-float64(low*shrink)
	for i, x := range scores {
		score := (float64(x*shrink) - origin) / width
		switch {
		case x >= low && x <= high && level < 0:
		case level >= 0 && isFinite(x):
			scores[i] = level
			continue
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
