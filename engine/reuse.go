package engine

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// results holds what one step made of each row, for one shape of request.
type results struct {
	size        int64 // guarded by the cache's mutex
	reasonBytes atomic.Int64
	// useless is set once the plugin has abstained for this shape, or read more than is watched.
	useless atomic.Bool

	mu   sync.Mutex
	grid uint64 // its generation
	// A value is the bits of a raw score, or a verdict's room above its reason.
	values  []uint64
	reasons []string
	read    observed
	upTo    position
}

// unknown is a NaN that arithmetic doesn't make, and no verdict. A plugin that
// returns it is merely asked again.
const unknown uint64 = 0x7ff8_dead_ffff_ffff

// A position is the counts of a grid's change logs.
type position [aspects]uint64

// observed is what a call has read. It is watched, not trusted to a plugin's class.
type observed struct {
	load, metrics bool
	// more is anything else that is neither in the request's shape nor of the candidate itself.
	more bool
}

// recall fills values with what is known of the rows, and returns the indices of the rest.
func (r *results) recall(c *cycle, values []float64) (missing []int, at position) {
	r.mu.Lock()
	defer r.mu.Unlock()
	at = r.catchUp(c)
	missing, values = c.missing[:0], values[:len(c.rows)]
	known := r.values
	for i, row := range c.rows {
		value := known[row]
		if values[i] = math.Float64frombits(value); value == unknown {
			missing = append(missing, i)
		}
	}
	if r.read.load {
		c.sawLoad, c.reads.load = true, c.reads.load || c.hook == abi.HookFilter
	}
	c.missing = missing
	return missing, at
}

// catchUp forgets the rows in which something that the plugin read has changed.
func (r *results) catchUp(c *cycle) (now position) {
	c.table.mu.RLock()
	defer c.table.mu.RUnlock()
	g := c.grid
	if r.grid != g.generation {
		r.grid, r.values = g.generation, nil
	}
	forget := func(row uint32) {
		if int(row) < len(r.values) {
			r.values[row] = unknown
		}
	}
	for a, matters := range [aspects]bool{aspectDescription: true, aspectLoad: r.read.load, aspectMetrics: r.read.metrics} {
		if now[a] = g.changes[a].count; matters && len(r.values) > 0 && !g.changes[a].since(r.upTo[a], forget) {
			r.values = r.values[:0]
		}
	}
	if r.read.metrics && c.engine.metricsTTL.Load() > 0 { // it was set since they were read
		r.values = r.values[:0]
	}
	known := len(r.values)
	r.values = append(r.values, make([]uint64, len(g.records)-known)...)
	fill(r.values[known:], unknown)
	r.upTo = now
	return now
}

// remember keeps what a call gave for the rows of the batch. The call began at a position.
func (r *results) remember(c *cycle, at position, values []uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.grid != c.grid.generation || int(c.rows[len(c.rows)-1]) >= len(r.values) {
		return
	}
	for i, row := range c.rows {
		r.values[row] = values[i]
	}
	r.read.load, r.read.metrics = r.read.load || c.observed.load, r.read.metrics || c.observed.metrics
	// Other cycles may have moved on meanwhile; what changed since must be forgotten again.
	for a := range at {
		r.upTo[a] = min(r.upTo[a], at[a])
	}
}

// A hookRun asks a step about the batch, and encodes its answer as one value a row.
type hookRun func(values []uint64) (answered bool, err error)

// reuse leaves a value for each row in c.values, as floats so that scores need
// no further pass, and runs the hook only for those that are not known. If it is not done, the caller must ask about all.
func (c *cycle) reuse(s *step, hook abi.Hook, r *results, run hookRun) (done bool, err error) {
	c.hook, c.values = hook, resized(c.values, len(c.rows))
	missing, at := r.recall(c, c.values)
	if 2*len(missing) > len(c.rows) {
		s.vain.Add(1)
	} else if s.vain.Load() != 0 {
		s.vain.Store(0)
	}
	if len(missing) > 0 {
		if done, err := c.fillIn(s, r, missing, at, run); !done {
			return false, err
		}
	}
	if len(missing) < len(c.rows) && s.dueForCheck() {
		return c.spotCheck(s, hook, at, run)
	}
	return true, nil
}

// fillIn asks about the rows at the missing indices.
func (c *cycle) fillIn(s *step, r *results, missing []int, at position, run hookRun) (done bool, err error) {
	rows, caps := c.rows, c.caps
	defer func() { c.rows, c.caps = rows, caps }()
	c.subset, c.fresh = c.subset[:0], resized(c.fresh, len(missing))
	for _, i := range missing {
		c.subset = append(c.subset, rows[i])
	}
	c.rows, c.caps = c.subset, nil
	answered, err := run(c.fresh)
	if !answered || c.observed.more {
		r.useless.Store(!slices.Contains(c.skipped, s) && err == nil)
		return false, err
	}
	r.remember(c, at, c.fresh)
	for k, i := range missing {
		c.values[i] = math.Float64frombits(c.fresh[k])
	}
	return true, nil
}

// rawScores is callScorer with the cache in front.
func (c *cycle) rawScores(s *scorer) (answered bool, err error) {
	if r := c.resultsOf(s.step); r != nil {
		done, err := c.reuse(s.step, abi.HookScore, r, func(values []uint64) (bool, error) {
			answered, err := c.callScorer(s)
			for i, score := range c.scores {
				values[i] = math.Float64bits(score)
			}
			return answered, err
		})
		if err != nil {
			return false, err
		}
		if done {
			c.scores, c.values = c.values, c.scores
			return true, nil
		}
	}
	return c.callScorer(s)
}

const noLimit = math.MaxUint32

// verdictsOf is askFilter with the cache in front.
func (c *cycle) verdictsOf(s *step) error {
	r := c.resultsOf(s)
	if r == nil {
		return c.askFilter(s)
	}
	v := &c.verdicts
	done, err := c.reuse(s, abi.HookFilter, r, func(values []uint64) (bool, error) {
		if answered, err := c.callFilter(s); !answered {
			return false, ignoreRefusal(err)
		}
		return r.encode(v, values), nil
	})
	if err != nil {
		return err
	}
	if !done {
		return c.askFilter(s)
	}
	r.decode(c.values, v)
	return nil
}

// encode numbers the reasons for good. It fails if there are too many.
func (r *results) encode(v *sdk.Verdicts, values []uint64) bool {
	const maxReasons = 64
	r.mu.Lock()
	defer r.mu.Unlock()
	var numbers [maxReasons + 1]uint64
	for k, reason := range v.Reasons {
		if !slices.Contains(r.reasons, reason) && len(r.reasons) < maxReasons {
			r.reasons = append(r.reasons, reason)
			r.reasonBytes.Add(int64(len(reason)))
		}
		number := slices.Index(r.reasons, reason) + 1
		if number == 0 || k == maxReasons {
			return false
		}
		numbers[k+1] = uint64(number)
	}
	fill(values, noLimit<<32)
	for i, room := range v.Room {
		values[i] = uint64(room) << 32
	}
	for i, reason := range v.Rejected {
		values[i] |= numbers[reason]
	}
	return true
}

func (r *results) decode(values []float64, v *sdk.Verdicts) {
	v.Reset(len(values))
	r.mu.Lock()
	v.Reasons = append(v.Reasons, r.reasons...)
	r.mu.Unlock()
	v.Rejected = resized(v.Rejected, len(values))
	common := uint64(math.MaxUint64)
	for i, value := range values {
		v.Rejected[i], common = sdk.Reason(math.Float64bits(value)), common&math.Float64bits(value)
	}
	if common>>32 != noLimit {
		v.Room = resized(v.Room, len(values))
		for i, value := range values {
			v.Room[i] = uint32(math.Float64bits(value) >> 32)
		}
	}
}
