package sdk

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/berth-scheduler/berth/abi"
)

// A Batch is the candidates of one call, and the request they are weighed for.
//
// Its columns have one element per candidate. Each is fetched when first asked
// for. It is good until the hook returns, and must not be changed.
type Batch struct {
	source  abi.Source
	n       int
	request Request
	columns slots
	members slots
	rand    *rand.Rand
	pcg     rand.PCG
	seeded  bool
}

// Reset is for hosts: it makes the batch that of a new call over n candidates,
// and keeps its buffers.
func (b *Batch) Reset(source abi.Source, n int) {
	b.source, b.request.source = source, source
	b.restart(n)
}

func (b *Batch) restart(n int) {
	b.n, b.seeded, b.request.haveDemands = n, false, false
	b.columns.used, b.members.used, b.request.fields.used = 0, 0, 0
	b.request.fetched = b.request.fetched[:0]
}

// Source is for hosts: it returns what the batch reads from.
func (b *Batch) Source() abi.Source { return b.source }

// Len returns the number of candidates, which is at least 1.
func (b *Batch) Len() int { return b.n }

// Request returns the request being decided.
func (b *Batch) Request() *Request { return &b.request }

// Context ends when the decision is no longer wanted. A native plugin that may
// block should watch it; a guest is stopped by its host.
func (b *Batch) Context() context.Context { return b.source.Context() }

// Now returns the time of the cycle, which is virtual in a simulation.
func (b *Batch) Now() time.Time { return time.Unix(0, int64(b.request.number(abi.FieldTime, ""))) }

// Rand returns the call's random numbers. In a seeded run they depend on the
// seed and the request's id, and not on which instance takes the call.
func (b *Batch) Rand() *rand.Rand {
	if b.rand == nil {
		b.rand = rand.New(&b.pcg)
	}
	if !b.seeded {
		seed := b.request.number(abi.FieldSeed, "")
		b.pcg.Seed(seed, seed)
		b.seeded = true
	}
	return b.rand
}

// Capacity returns how much of a resource each candidate has; 0 if it lists none.
func (b *Batch) Capacity(resource string) []float64 { return b.float64s(abi.ColumnCapacity, resource) }

// Taken returns how much of a resource is used or reserved. It includes the
// request's members that are already placed, and may exceed the capacity.
func (b *Batch) Taken(resource string) []float64 { return b.float64s(abi.ColumnTaken, resource) }

// ExactCapacity is [Batch.Capacity] in exact thousandths.
func (b *Batch) ExactCapacity(resource string) []int64 {
	return b.int64s(abi.ColumnExactCapacity, resource)
}

// ExactTaken is [Batch.Taken] in exact thousandths.
func (b *Batch) ExactTaken(resource string) []int64 { return b.int64s(abi.ColumnExactTaken, resource) }

// Free returns, in thousandths, what each candidate has free of a resource. For a kind such as "gpu" it includes
// the devices "gpu/0", "gpu/1" and so on.
func (b *Batch) Free(resource string) []int64 { return b.int64s(abi.ColumnFree, resource) }

// Resources returns, sorted, the names with the prefix that any candidate, in
// the batch or not, lists in its capacity.
func (b *Batch) Resources(prefix string) []string { return b.ResourcesInto(nil, prefix) }

// ResourcesInto is [Batch.Resources] in the memory of an earlier result.
// It allocates nothing while the names stay the same.
func (b *Batch) ResourcesInto(earlier []string, prefix string) []string {
	names := earlier[:0]
	data, _ := b.request.field(abi.FieldResources, prefix)
	for i := 0; len(data) > 0; i++ {
		end := 4 + binary.LittleEndian.Uint32(data)
		if name := data[4:end]; i < len(earlier) && earlier[i] == string(name) {
			names = earlier[:i+1]
		} else {
			names, earlier = append(names, string(name)), nil
		}
		data = data[end:]
	}
	return names
}

// Metric returns a metric of each candidate: NaN where it is missing or stale.
func (b *Batch) Metric(name string) []float64 { return b.float64s(abi.ColumnMetric, name) }

// Label returns a label of each candidate.
func (b *Batch) Label(key string) Labels {
	return Labels{Dictionary{b, abi.ColumnLabel, key}, abi.ColumnLabelOrder}
}

// IDs returns the id of each candidate.
func (b *Batch) IDs() Labels { return Labels{Dictionary{b, abi.ColumnID, ""}, abi.ColumnIDOrder} }

// Set returns a set of each candidate; a missing set is empty.
func (b *Batch) Set(name string) Sets {
	column := b.uint32s(abi.ColumnSet, name)
	return Sets{Dictionary{b, abi.ColumnSet, name}, column[:b.n+1], column[b.n+1:]}
}

// Serials returns, for each candidate, a number that no other will ever have.
// A candidate that is removed and added again gets a new one.
func (b *Batch) Serials() []int64 { return b.int64s(abi.ColumnSerial, "") }

// MemberQuery says which members [Batch.Members] counts. The zero query counts
// all members on the candidate itself.
type MemberQuery = abi.MemberQuery

// Room returns how many members fit on each candidate, which is at least 1.
// For a request without demand it is the request's count.
func (b *Batch) Room() []uint32 { return b.uint32s(abi.ColumnRoom, "") }

// IncludeFull is for a filter that compares candidates, and has to see those without room too. If it
// returns false, the filter should return at once. The host then calls it again, with a batch that also has
// each candidate that the request could use if it had room.
func (b *Batch) IncludeFull() (included bool) {
	data, supported := b.request.field(abi.FieldWithFull, "")
	return !supported || data[0] != 0
}

// RoomMayGrow tells a picker that a filter may give more room once some members are placed. A picker
// that finds too little room for a gang can then place a part of it, and is called again for the rest.
func (b *Batch) RoomMayGrow() bool { return b.request.number(abi.FieldRoomMayGrow, "") != 0 }

// Totals returns, to a picker, each candidate's weighted score, from 0 to 1.
func (b *Batch) Totals() []float64 { return b.float64s(abi.ColumnTotal, "") }

// Affected returns, to Placed and Released, how many members came to or left
// each candidate.
func (b *Batch) Affected() []uint32 { return b.uint32s(abi.ColumnAffected, "") }
