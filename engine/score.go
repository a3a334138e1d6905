package engine

import (
	"math"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/buffer"
	"github.com/berth-scheduler/berth/engine/internal/cache"
	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/vec"
)

// normalizedScoresOf returns a scorer's scores after its own normalize hook, or nil if it gave none.
// They last until the next scorer is asked.
func (c *cycle) normalizedScoresOf(s *scorer, b batch) ([]float64, error) {
	scores, err := c.rawScoresOf(s, b)
	if scores != nil && c.keepsRound() {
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
		if c.fromCache(s.step, outcome).given {
			return scores, nil
		}
	}
	scores, _, err := c.askScorer(&question{step: s.step, batch: b})
	return scores, err
}

// An overwriter is a scorer that writes every score, as the host does for a guest. Its scores need not start at 0.
type overwriter interface{ WritesEveryScore() }

func (c *cycle) askScorer(q *question) ([]float64, answer, error) {
	scores := buffer.Resized(c.buffers.scores, len(q.batch.rows))
	c.buffers.scores = scores
	q.hook = abi.HookScore
	a, err := c.consult(q, func(in *sdk.Instance, b *sdk.Batch) error {
		if _, isGuest := in.Scorer.(overwriter); !isGuest {
			clear(scores)
		}
		return in.Scorer.Score(b, scores)
	})
	if !a.given {
		return nil, a, err
	}
	return scores, a, nil
}

// A weightedSum adds up the scores of a batch.
type weightedSum struct {
	sums    []float64
	weights float64
}

func (w *weightedSum) reset(candidates int) *weightedSum {
	w.sums, w.weights = buffer.Resized(w.sums, candidates), 0
	return w
}

// Multiplying is left out where the weight is 1, and takes the place of dividing where that gives the same bits.
var (
	plusWeighted = vec.Compile(vec.Column(0).Add(vec.Number(0).Mul(vec.Column(1))))
	plus         = vec.Compile(vec.Column(0).Add(vec.Column(1)))
	multiplied   = vec.Compile(vec.Number(0).Mul(vec.Column(1)).Abs()) // never −0
	divided      = vec.Compile(vec.Column(1).Div(vec.Number(0)))
)

func (w *weightedSum) apply(f *vec.Formula, column []float64, number float64) {
	f.Eval(w.sums, &vec.Inputs{Columns: [][]float64{w.sums, column}, Numbers: []float64{number}})
}

func (w *weightedSum) add(scores []float64, weight float64) {
	switch {
	case w.weights == 0:
		w.apply(multiplied, scores, weight)
	case weight == 1:
		w.apply(plus, scores, weight)
	default:
		w.apply(plusWeighted, scores, weight)
	}
	w.weights += weight
}

func (w *weightedSum) mean() []float64 {
	switch fraction, _ := math.Frexp(w.weights); {
	case w.weights == 0:
		clear(w.sums)
	case w.weights == 1:
	case fraction == 0.5 && w.weights > 1: // a power of 2
		w.apply(multiplied, w.sums, 1/w.weights)
	default:
		w.apply(divided, w.sums, w.weights)
	}
	return w.sums
}
