package cache

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/berth-scheduler/berth/engine/internal/buffer"
	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/sdk"
)

// An Entry holds what one user made of each row, for one shape of request.
type Entry struct {
	user        *User
	size        int64 // guarded by the cache's mutex
	reasonBytes atomic.Int64
	// useless is set once the plugin has abstained for this shape, or read something that the cache cannot follow.
	useless                atomic.Bool
	readDetails, readCount atomic.Bool  // in any call
	copies                 atomic.Int64 // of what it lends

	mu sync.Mutex
	// values has, by row, the bits of a raw score, or a verdict with its room above its reason.
	values  []uint64
	reasons []string
	read    table.Changes // what the plugin has read of the candidates, in any call
	validAt table.Position
	idle    []any // the values of loans that have ended
}

// unknown is a NaN that arithmetic doesn't make, and it is no verdict either.
// A plugin that returns it as a score is merely asked again.
const unknown uint64 = 0x7ff8_dead_ffff_ffff

// recall fills values with what is known of the rows, and appends the indices of the others to missing.
func (e *Entry) recall(view *table.View, rows []uint32, values []float64, missing []int, metricsExpire bool) ([]int, table.Position, table.Changes) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.forgetChanged(view, metricsExpire)
	known, values := e.values, values[:len(rows)]
	for i, row := range rows {
		value := known[row]
		values[i] = math.Float64frombits(value)
		if value == unknown {
			missing = append(missing, i)
		}
	}
	return missing, e.validAt, e.read
}

// forgetChanged forgets the rows in which something that the plugin read has changed.
func (e *Entry) forgetChanged(view *table.View, metricsExpire bool) {
	now, complete := view.ChangedRows(e.validAt, e.read, len(e.values), func(row uint32) {
		if int(row) < len(e.values) {
			e.values[row] = unknown
		}
	})
	if !complete || e.read.Metrics != 0 && metricsExpire { // metrics_ttl may have been set since they were read
		e.values = e.values[:0]
	}
	known := len(e.values)
	e.values = append(e.values, make([]uint64, now.Rows-known)...)
	buffer.Fill(e.values[known:], unknown)
	e.validAt = now
}

// remember keeps the values of a call that began at a position.
func (e *Entry) remember(began table.Position, rows []uint32, values []uint64, read table.Changes) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.validAt.SameLayout(began) || int(rows[len(rows)-1]) >= len(e.values) {
		return
	}
	for i, row := range rows {
		e.values[row] = values[i]
	}
	e.read = e.read.With(read)
	// Other cycles may have moved on meanwhile. What changed since the call began must be forgotten again.
	e.validAt = e.validAt.Earliest(began)
}

// noLimit is the room in a verdict that does not limit it.
const noLimit = math.MaxUint32

// encodeVerdicts gives each reason a lasting number. It fails if there are too many reasons.
func (e *Entry) encodeVerdicts(v *sdk.Verdicts, values []uint64) (ok bool) {
	const maxReasons = 64
	e.mu.Lock()
	defer e.mu.Unlock()
	var numbers [maxReasons + 1]uint64
	for k, reason := range v.Reasons {
		if !slices.Contains(e.reasons, reason) && len(e.reasons) < maxReasons {
			e.reasons = append(e.reasons, reason)
			e.reasonBytes.Add(int64(len(reason)))
		}
		number := slices.Index(e.reasons, reason) + 1
		if number == 0 || k == maxReasons {
			return false
		}
		numbers[k+1] = uint64(number)
	}
	buffer.Fill(values, noLimit<<32)
	for i, room := range v.Room {
		values[i] = uint64(room) << 32
	}
	for i, reason := range v.Rejected {
		values[i] |= numbers[reason]
	}
	return true
}

func (e *Entry) decodeVerdicts(values []float64, v *sdk.Verdicts) {
	v.Reset(len(values))
	e.mu.Lock()
	v.Reasons = append(v.Reasons, e.reasons...)
	e.mu.Unlock()
	v.Rejected = buffer.Resized(v.Rejected, len(values))
	common := uint64(math.MaxUint64)
	for i, value := range values {
		v.Rejected[i], common = sdk.Reason(math.Float64bits(value)), common&math.Float64bits(value)
	}
	if common>>32 != noLimit {
		v.Room = buffer.Resized(v.Room, len(values))
		for i, value := range values {
			v.Room[i] = uint32(math.Float64bits(value) >> 32)
		}
	}
}
