package abi

import "context"

// A Column is a kind of fact that the host can give for each candidate of a batch.
type Column uint32

// The columns. Those of a resource, a metric, a label or a set take its name.
const (
	ColumnCapacity      Column = 1  // f64
	ColumnTaken         Column = 2  // f64: used plus reserved
	ColumnExactCapacity Column = 3  // i64 thousandths
	ColumnExactTaken    Column = 4  // i64 thousandths
	ColumnMetric        Column = 5  // f64: NaN if missing or stale
	ColumnLabel         Column = 6  // u32 code: 0 if missing
	ColumnLabelOrder    Column = 7  // u32 that sorts as the label's bytes do: 0 if missing
	ColumnID            Column = 8  // u32 code
	ColumnIDOrder       Column = 9  // u32 that sorts as the id's bytes do
	ColumnSet           Column = 10 // n+1 u32 offsets, then u32 codes
	ColumnSerial        Column = 11 // i64 that no other candidate will have
	ColumnRoom          Column = 12 // u32: the members that fit
	ColumnTotal         Column = 13 // f64, during pick
	ColumnScore         Column = 14 // f64 raw scores, during normalize
	ColumnAffected      Column = 15 // u32 members that came or left, during placed and released
	ColumnFree          Column = 16 // i64 thousandths of a resource, with the devices of that kind

	// These are for a pick with roles.

	ColumnRoleRoom         Column = 17 // u32: the members of the named role that fit
	ColumnRoleTotal        Column = 18 // f64: the total for the named role
	ColumnRoomBesideLeader Column = 19 // u32: the workers that fit beside the leader
)

// A Form is the type of a column's elements.
type Form uint8

// The forms.
const (
	FormUnknown Form = iota
	FormFloat64
	FormInt64
	FormUint32
)

// Form gives the type of the column's elements: FormUnknown if this version
// of Berth has no such column.
func (c Column) Form() Form {
	switch c {
	case ColumnCapacity, ColumnTaken, ColumnMetric, ColumnTotal, ColumnScore, ColumnRoleTotal:
		return FormFloat64
	case ColumnExactCapacity, ColumnExactTaken, ColumnSerial, ColumnFree:
		return FormInt64
	case ColumnLabel, ColumnLabelOrder, ColumnID, ColumnIDOrder, ColumnSet, ColumnRoom, ColumnAffected, ColumnRoleRoom, ColumnRoomBesideLeader:
		return FormUint32
	}
	return FormUnknown
}

// Coded reports whether the column holds codes that stand for text.
func (c Column) Coded() bool { return c == ColumnLabel || c == ColumnID || c == ColumnSet }

// A MemberQuery says which members to count for each candidate. The zero
// query counts all members on the candidate itself.
type MemberQuery struct {
	// Over is a candidate label. If set, the count is over all candidates that
	// share its value, in the batch or not; it is 0 without the label.
	Over string
	// Label and Value, if Label is set, count only the members whose request
	// had that label with that value.
	Label, Value string
}

// A Source is the host's side of the ABI as Go methods, for one call of a
// hook. The engine implements it over its table, and the SDK, inside a guest,
// over the imported functions. The ABI grows by new columns and fields, so
// this interface stays as it is.
type Source interface {
	// Context ends when the decision is no longer wanted.
	Context() context.Context
	// Float64s and Int64s fill dst, which has an element per candidate, if the
	// host has such a column.
	Float64s(c Column, name string, dst []float64) (supported bool)
	Int64s(c Column, name string, dst []int64) (supported bool)
	// Uint32s fills dst, which has at least an element per candidate, and
	// returns the column's length, or Unsupported. If that exceeds len(dst), as a set's may,
	// dst is undefined.
	Uint32s(c Column, name string, dst []uint32) int
	// Members fills dst, which has an element per candidate.
	Members(q MemberQuery, dst []uint32)
	// Code and Text translate between the text of a coded column and its codes.
	Code(c Column, name, text string) (code uint32, ok bool)
	Text(c Column, name string, code uint32) (text string, ok bool)
	// AppendField appends the field's bytes to dst.
	AppendField(dst []byte, f Field, name string) (extended []byte, ok bool)
}
