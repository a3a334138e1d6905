package sdk

import (
	"slices"
	"unsafe"

	"github.com/berth-scheduler/berth/abi"
)

// A slot holds a column or a field for one call. It keeps its memory for the next,
// because a call that allocates nothing never wakes a guest's collector.
type slot struct {
	kind   uint32 // of the column or the field; 0 for a count of members
	name   string
	memory []float64 // whatever the type of the content
	size   int       // of the content, in bytes; negative if there is none

	members MemberQuery
}

func elementsOf[T any](s *slot, size int) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(s.memory))), size/int(unsafe.Sizeof(element)))
}

// reserve makes room for so many bytes of undefined content, and returns how many there is room for.
func (s *slot) reserve(size int) int {
	if size > 8*len(s.memory) {
		s.memory = resized(s.memory, (size+7)/8)
		s.memory = s.memory[:cap(s.memory)]
	}
	return 8 * len(s.memory)
}

// slots are in the order in which a call has first read them.
//
// Each access to memory is a branch in a guest, so the usual path is kept very short. That
// is a call which reads what the one before it read, in the same order and by the same names.
type slots struct {
	all  []slot
	used int
	// served is how many of them a guest's host has filled ahead of the call, as its orders tell.
	served int
	orders *abi.Orders
}

// add returns the next slot, which the caller must fill.
func (ss *slots) add(kind uint32, name string) *slot {
	if ss.used == len(ss.all) {
		ss.all = append(ss.all, slot{})
	}
	ss.giveUpServed()
	s := &ss.all[ss.used]
	ss.used++
	s.kind, s.name = kind, name
	return s
}

// giveUpServed tells the host that the call uses no further slot of those that it has served.
func (ss *slots) giveUpServed() {
	if ss.served > 0 {
		ss.orders.Served, ss.served = int32(ss.used), 0
	}
}

// expected returns the next slot that was served, if it is the one that is wanted. It leaves the slot's size to the caller.
func (ss *slots) expected(kind uint32, name string) *slot {
	if i := ss.used; i < ss.served {
		if s := &ss.all[i]; s.kind == kind && s.name == name {
			ss.used = i + 1
			return s
		}
	}
	return nil
}

// find returns nil if the call has no such slot yet.
func (ss *slots) find(kind uint32, name string) *slot {
	if s := ss.expected(kind, name); s != nil {
		s.size = int(ss.orders.List[ss.used-1].Result)
		return s
	}
	for i := range ss.all[:ss.used] {
		if s := &ss.all[i]; s.kind == kind && s.name == name {
			return s
		}
	}
	return nil
}

func (b *Batch) float64s(c abi.Column, name string) []float64 {
	s := b.columns.expected(uint32(c), name)
	if s == nil {
		s = b.fetchFloat64s(c, name)
	}
	return s.memory[:b.n:b.n]
}

func (b *Batch) fetchFloat64s(c abi.Column, name string) *slot {
	s := b.columns.find(uint32(c), name)
	if s == nil {
		s = b.columns.add(uint32(c), name)
		s.reserve(8 * b.n)
		b.source.Float64s(c, name, s.memory[:b.n])
	}
	return s
}

func (b *Batch) int64s(c abi.Column, name string) []int64 {
	s := b.columns.find(uint32(c), name)
	if s == nil {
		s = b.columns.add(uint32(c), name)
		s.reserve(8 * b.n)
		b.source.Int64s(c, name, elementsOf[int64](s, 8*b.n))
	}
	return elementsOf[int64](s, 8*b.n)
}

func (b *Batch) uint32s(c abi.Column, name string) []uint32 {
	s := b.columns.find(uint32(c), name)
	if s == nil {
		s = b.columns.add(uint32(c), name)
		s.size = 4 * b.n
		for offered := 0; s.size > offered; { // a set may need more
			offered = s.reserve(s.size)
			s.size = 4 * b.source.Uint32s(c, name, elementsOf[uint32](s, offered))
		}
	}
	return elementsOf[uint32](s, s.size)
}

// Members counts the members that are on each candidate, or in its domain.
func (b *Batch) Members(q MemberQuery) []uint32 {
	for i := range b.members.all[:b.members.used] {
		if s := &b.members.all[i]; s.members == q {
			return elementsOf[uint32](s, 4*b.n)
		}
	}
	s := b.members.add(0, "")
	s.members = q
	s.reserve(4 * b.n)
	b.source.Members(q, elementsOf[uint32](s, 4*b.n))
	return elementsOf[uint32](s, 4*b.n)
}

// field returns bytes that are good until the hook returns.
func (r *Request) field(f abi.Field, name string) (data []byte, ok bool) {
	s := r.fields.find(uint32(f), name)
	if s == nil {
		return r.fetch(f, name)
	}
	if s.size < 0 {
		return nil, false
	}
	return elementsOf[byte](s, s.size), true
}

// fetch gives slots to the first few fields only, so that a search of them stays short.
func (r *Request) fetch(f abi.Field, name string) (data []byte, ok bool) {
	start := len(r.fetched)
	if r.fetched, ok = r.source.AppendField(r.fetched, f, name); ok {
		data = slices.Clip(r.fetched[start:])
	}
	if r.fields.used < abi.MaxOrders {
		s := r.fields.add(uint32(f), name)
		if s.size = abi.Absent; ok {
			s.size = len(data)
			s.reserve(max(s.size, 64))
			copy(elementsOf[byte](s, s.size), data)
		}
	}
	return data, ok
}

// resized returns n elements of undefined content, in s's memory if it is enough.
func resized[T any](s []T, n int) []T {
	if n > cap(s) {
		return grown(s, n)
	}
	return s[:n]
}

func grown[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
