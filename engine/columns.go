package engine

import (
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/buffer"
	"github.com/berth-scheduler/berth/engine/internal/table"
)

// These methods of a source serve the columns of its batch.

func (src *source) Float64s(c abi.Column, name string, dst []float64) bool {
	rows := src.batch.rows
	switch {
	case c == abi.ColumnCapacity:
		src.read.Load = true
		src.view.Capacity(name, rows, dst)
	case c == abi.ColumnTaken:
		src.read.Load = true
		src.view.Taken(name, rows, dst)
	case c == abi.ColumnMetric:
		ttl := src.step.engine.metricsTTL.Load()
		src.read.Metrics |= table.MetricNamed(name)
		src.read.uncacheable = src.read.uncacheable || ttl > 0 // the metric may grow too old
		src.view.Metric(name, src.now, ttl, rows, dst)
	case c == abi.ColumnTotal && src.lineup != nil:
		src.lineup.totals(src.role, dst)
	case c == abi.ColumnRoleTotal && src.lineup != nil:
		src.lineup.totals(src.lineup.named(name), dst)
	case c == abi.ColumnTotal && src.hook == abi.HookPick:
		copy(dst, src.batch.totals)
	case c == abi.ColumnScore && src.hook == abi.HookNormalize:
		copy(dst, src.scores)
	default:
		clear(dst)
	}
	return c.Form() == abi.FormFloat64
}

func (src *source) Int64s(c abi.Column, name string, dst []int64) bool {
	switch c {
	case abi.ColumnExactCapacity:
		src.read.Load = true
		src.view.ExactCapacity(name, src.batch.rows, dst)
	case abi.ColumnExactTaken:
		src.read.Load = true
		src.view.ExactTaken(name, src.batch.rows, dst)
	case abi.ColumnFree:
		src.read.Load = true
		src.view.Free(name, src.batch.rows, dst)
	case abi.ColumnSerial:
		src.view.Serials(src.batch.rows, dst)
	default:
		return false
	}
	return true
}

func (src *source) Uint32s(c abi.Column, name string, dst []uint32) int {
	n := len(src.batch.rows)
	switch c {
	case abi.ColumnLabel, abi.ColumnID, abi.ColumnLabelOrder, abi.ColumnIDOrder:
		src.view.Codes(c, name, src.batch.rows, dst)
	case abi.ColumnSet:
		return src.view.Sets(name, src.batch.rows, dst)
	case abi.ColumnRoom:
		src.serveRoom(dst[:n])
	case abi.ColumnRoleRoom, abi.ColumnRoomBesideLeader:
		src.serveRoomOfRole(c, name, dst[:n])
	case abi.ColumnAffected:
		clear(dst[copy(dst[:n], src.affected):n])
	default:
		return abi.Unsupported
	}
	return n
}

// serveRoom works the room out only when a plugin asks for it, because that takes a division for each row.
func (src *source) serveRoom(dst []uint32) {
	if src.lineup != nil {
		src.lineup.room(src.role, dst)
		return
	}
	src.roomOn(src.batch, dst)
	src.read.uncacheable = true // earlier filters may have limited it
	src.read.Load = src.read.Load || len(src.demands) > 0
	if len(src.batch.limits) > 0 {
		src.readElsewhere()
	}
}

func (s *subject) roomOn(b batch, dst []uint32) {
	if len(s.demands) == 0 {
		buffer.Fill(dst, uint32(s.remaining))
	} else {
		s.view.MembersThatFit(b.rows, s.demands, dst)
	}
	for i, limit := range b.limits {
		dst[i] = min(dst[i], limit)
	}
}

func (src *source) serveRoomOfRole(c abi.Column, name string, dst []uint32) {
	switch {
	case src.lineup == nil:
		clear(dst)
	case c == abi.ColumnRoleRoom:
		src.lineup.room(src.lineup.named(name), dst)
	default:
		src.lineup.roomBesideLeader(dst)
	}
}

func (src *source) Members(q abi.MemberQuery, dst []uint32) {
	if q.Label == "" {
		q.Value = ""
	}
	if q.Over == "" {
		src.read.Load = true
	} else {
		src.readElsewhere()
		src.read.domains = true
		src.domains = withDomain(src.domains, q)
	}
	src.view.Members(q, src.batch.rows, dst)
}

// withDomain adds a query to a short list of them. When the list is full, the
// empty query takes its place, which stands for any change of members.
func withDomain(queries []abi.MemberQuery, q abi.MemberQuery) []abi.MemberQuery {
	const maxQueries = 256
	if len(queries) >= maxQueries {
		q = abi.MemberQuery{}
	}
	if slices.Contains(queries, q) {
		return queries
	}
	return append(queries, q)
}

func (src *source) Code(c abi.Column, name, text string) (uint32, bool) {
	return src.view.Code(c, name, text)
}

func (src *source) Text(c abi.Column, name string, code uint32) (string, bool) {
	return src.view.Text(c, name, code)
}
