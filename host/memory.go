package host

import (
	"slices"
	"unsafe"

	"github.com/tetratelabs/wazero/api"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// element is what crosses the boundary in bulk. WebAssembly is little-endian,
// as are the hosts that Berth supports, so the bytes need no conversion.
type element interface {
	float64 | int64 | uint32 | sdk.Reason | sdk.Pick | sdk.RolePick | abi.Instruction | list
}

func asBytes[T element](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(values[0])))
}

// view lets the engine gather straight into the guest's buffer.
func view[T element](data []byte) []T {
	var zero T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(zero)))
}

func copyOut[T element](dst []T, data []byte) []T {
	n := len(view[T](data))
	dst = slices.Grow(dst[:0], n)[:n]
	copy(asBytes(dst), data)
	return dst
}

// A hostCall is one call of an imported function: its arguments, and the
// memory that they point into.
type hostCall struct {
	*instance
	linear []byte
	args   []uint64
}

// hostCall begins a call of an imported function. There is one at a time, so the instance keeps it.
func (in *instance) hostCall(memory api.Memory, args []uint64) *hostCall {
	c := &in.imported
	c.instance, c.args = in, args
	c.linear, _ = memory.Read(0, memory.Size())
	return c
}

func (c *hostCall) u32(i int) uint32 { return uint32(c.args[i]) }

// span is the one way into the guest's memory.
func (c *hostCall) span(pointer uint32, length uint64) []byte {
	if uint64(pointer)+length > uint64(len(c.linear)) {
		c.abort(malformed("passed %d bytes at address %d, outside its memory of %d bytes", length, pointer, len(c.linear)))
	}
	return c.linear[pointer:][:length:length]
}

// bytes returns what argument i points to, and argument i+1 gives the length of.
func (c *hostCall) bytes(i int) []byte { return c.span(c.u32(i), uint64(c.u32(i+1))) }

func (c *hostCall) text(i int) string { return c.intern(c.bytes(i)) }

// intern copies a name out of the guest, without allocating for one it has seen.
func (in *instance) intern(data []byte) string {
	const maxNames = 1024
	if len(data) == 0 {
		return ""
	}
	// One byte past the limit is enough for a name to match nothing.
	data = data[:min(len(data), abi.MaxName+1)]
	recent := &in.recentNames[(len(data)+3*int(data[0])+int(data[len(data)-1]))%len(in.recentNames)]
	if *recent == string(data) {
		return *recent
	}
	name, ok := in.names[string(data)]
	if !ok {
		if len(in.names) == maxNames {
			clear(in.names)
		}
		name = string(data)
		in.names[name] = name
	}
	*recent = name
	return name
}
