package engine

import (
	"math"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/buffer"
	"github.com/berth-scheduler/berth/engine/internal/cache"
	"github.com/berth-scheduler/berth/sdk"
)

// normalizedScoresOf returns a scorer's scores after its own normalize hook, or nil if it gave none.
// They last until the next scorer is asked.
func (c *cycle) normalizedScoresOf(s *scorer, b batch) ([]float64, error) {
	scores, err := c.rawScoresOf(s, b)
	if scores != nil && c.explainingRound() {
		c.buffers.rawScores = append(c.buffers.rawScores[:0], scores...)
	}
	if scores == nil || !s.normalizeHook {
		return scores, err
	}
	q := &question{step: s.step, hook: abi.HookNormalize, batch: b, scores: scores}
	a, err := c.consult(q, func(in *sdk.Instance, b *sdk.Batch) error { return in.Normalizer.Normalize(b, scores) })
	if !a.given {
		return nil, err
	}
	return scores, nil
}

// rawScoresOf returns what the score hook gives, from the result cache as far as it has it.
func (c *cycle) rawScoresOf(s *scorer, b batch) ([]float64, error) {
	if entry := c.cacheEntry(s.step, b); entry != nil {
		scores, outcome, err := c.cache.Scores(entry, b.rows, func(rows []uint32, spotCheck bool) (cache.Answer, error) {
			scores, a, err := c.askScorer(&question{step: s.step, batch: batch{rows: rows}, spotCheck: spotCheck})
			result := c.forCache(s.step, a)
			result.Scores = scores
			return result, err
		})
		if err != nil {
			return nil, err
		}
		if fromCache(s.step, outcome).given {
			return scores, nil
		}
	}
	scores, _, err := c.askScorer(&question{step: s.step, batch: b})
	return scores, err
}

func (c *cycle) askScorer(q *question) ([]float64, answer, error) {
	scores := buffer.Resized(c.buffers.scores, len(q.batch.rows))
	c.buffers.scores = scores
	clear(scores)
	q.hook = abi.HookScore
	a, err := c.consult(q, func(in *sdk.Instance, b *sdk.Batch) error { return in.Scorer.Score(b, scores) })
	if !a.given {
		return nil, a, err
	}
	return scores, a, nil
}

// A weightedSum adds up the scores of a batch.
type weightedSum struct {
	sums, spare []float64
	weights     float64
}

func (w *weightedSum) reset(candidates int) *weightedSum {
	w.sums, w.weights = buffer.Resized(w.sums, candidates), 0
	clear(w.sums)
	return w
}

func (w *weightedSum) add(scores []float64, weight float64) {
	weigh(w.sums, w.sums, scores, weight)
	w.weights += weight
}

// addIfInRange adds the scores only if all lie in [0, 1]. That is the usual case, and it takes one pass in place of two.
func (w *weightedSum) addIfInRange(scores []float64, weight float64) (added bool) {
	w.spare = buffer.Resized(w.spare, len(w.sums))
	if !weigh(w.spare, w.sums, scores, weight) {
		return false
	}
	w.sums, w.spare = w.spare, w.sums
	w.weights += weight
	return true
}

func (w *weightedSum) mean() []float64 {
	sums, weights := w.sums, w.weights
	if weights > 0 && weights != 1 {
		for i := range sums {
			sums[i] /= weights
		}
	}
	return sums
}

// weigh writes sums plus weighted scores into dst, and reports whether all scores lie in [0, 1].
func weigh(dst, sums, scores []float64, weight float64) (inRange bool) {
	const one = 0x3ff << 52
	dst, sums = dst[:len(scores)], sums[:len(scores)]
	// Read as integers, floats are in order from +0 up, and negative numbers and NaN come above them all.
	var beyond uint64
	for i, score := range scores {
		beyond |= math.Float64bits(score) | (one - math.Float64bits(score))
		dst[i] = sums[i] + float64(weight*score) // not fused, so that every processor agrees
	}
	return beyond>>63 == 0
}
