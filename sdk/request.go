package sdk

import (
	"encoding/binary"
	"math"

	"github.com/berth-scheduler/berth/abi"
)

// A Request gives the parts of the request being decided, each on demand.
type Request struct {
	source      abi.Source
	fields      slots
	fetched     []byte // every field of this call, so that earlier ones stay good
	demands     []Demand
	haveDemands bool
	roles       []Role
	label       string // the last that was read
}

// A Demand is what one member takes of one resource.
type Demand struct {
	Resource string
	Amount   Amount
}

// ID returns the request's id.
func (r *Request) ID() string {
	id, _ := r.field(abi.FieldID, "")
	return string(id)
}

// Count returns the number of members that are still to be placed.
func (r *Request) Count() int { return int(r.number(abi.FieldCount, "")) }

// Demand returns what each member takes of a resource.
func (r *Request) Demand(resource string) Amount {
	return Milli(int64(r.number(abi.FieldDemand, resource)))
}

// Demands returns each member's demands above 0, sorted by resource. The slice
// is good until the hook returns.
func (r *Request) Demands() []Demand {
	if r.haveDemands {
		return r.demands
	}
	data, _ := r.field(abi.FieldDemands, "")
	r.demands, r.haveDemands = decodeDemands(r.demands, data), true
	return r.demands
}

// decodeDemands reuses the memory of an earlier result.
func decodeDemands(previous []Demand, data []byte) []Demand {
	demands := previous[:0]
	for i := 0; len(data) > 0; i++ {
		end := 12 + binary.LittleEndian.Uint32(data[8:])
		demand := Demand{Amount: Milli(int64(binary.LittleEndian.Uint64(data)))}
		if name := data[12:end]; i < len(previous) && previous[i].Resource == string(name) {
			demand.Resource = previous[i].Resource // spares an allocation
		} else {
			demand.Resource = string(name)
		}
		demands, data = append(demands, demand), data[end:]
	}
	return demands
}

// Label returns one of the request's labels.
func (r *Request) Label(key string) (value string, ok bool) {
	data, ok := r.field(abi.FieldLabel, key)
	if r.label != string(data) { // spares an allocation
		r.label = string(data)
	}
	return r.label, ok
}

// Spec returns one key of the request's spec as JSON, or nil. The bytes are
// good until the hook returns. [Spec] reads them.
func (r *Request) Spec(key string) []byte {
	data, _ := r.field(abi.FieldSpec, key)
	return data
}

// number reads a field of four or eight bytes; 0 if it is absent.
func (r *Request) number(f abi.Field, name string) uint64 {
	if s := r.fields.expected(uint32(f), name); s != nil {
		if s.size = int(r.fields.orders.List[r.fields.used-1].Result); s.size == 8 {
			return math.Float64bits(s.memory[0])
		}
	}
	before := len(r.fetched)
	data, _ := r.field(f, name)
	r.fetched = r.fetched[:before]
	switch len(data) {
	case 8:
		return binary.LittleEndian.Uint64(data)
	case 4:
		return uint64(binary.LittleEndian.Uint32(data))
	}
	return 0
}
