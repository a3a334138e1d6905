package meter

import "encoding/binary"

// A reader takes values off the front of its data, and refuses to pass the end.
type reader struct{ data []byte }

func (r *reader) take(n uint32) []byte {
	if uint64(n) > uint64(len(r.data)) {
		refuse("the module is cut short or malformed")
	}
	taken := r.data[:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) byte() byte { return r.take(1)[0] }

// since returns what was read since the data was mark.
func (r *reader) since(mark []byte) []byte { return mark[:len(mark)-len(r.data)] }

func (r *reader) u32() uint32 {
	var value uint32
	for shift := 0; ; shift += 7 {
		b := r.byte()
		if shift == 28 && b > 0x0f {
			refuse("a number is out of range")
		}
		value |= uint32(b&0x7f) << shift
		if b < 0x80 {
			return value
		}
	}
}

// signed reads a signed number of at most maxBytes. The caller copies its
// bytes, so the runtime still sees unused bits that are set.
func (r *reader) signed(maxBytes int) int64 {
	var value int64
	for shift := 0; shift < 7*maxBytes; shift += 7 {
		b := r.byte()
		value |= int64(b&0x7f) << shift
		if b < 0x80 {
			if b&0x40 != 0 {
				value |= -1 << (shift + 7)
			}
			return value
		}
	}
	refuse("a number is out of range")
	return 0
}

// index reads a number that must be below count.
func (r *reader) index(what string, count int) uint32 {
	i := r.u32()
	if int64(i) >= int64(count) {
		refuse("%s %d does not exist: there are %d", what, i, count)
	}
	return i
}

// sized reads a length and that many bytes.
func (r *reader) sized() []byte { return r.take(r.u32()) }

func (r *reader) valueType() byte {
	t := r.byte()
	if (t < typeV128 || t > typeI32) && t != typeFuncref && t != typeExternref {
		refuse("value type 0x%02x is not part of WebAssembly 2.0", t)
	}
	return t
}

// limits reads the sizes of a table or a memory.
func (r *reader) limits() (initial, maximum uint32) {
	switch r.byte() {
	case 0:
		return r.u32(), ^uint32(0)
	case 1:
		return r.u32(), r.u32()
	}
	refuse("shared and 64-bit memories and tables are not supported")
	return 0, 0
}

func (r *reader) end() {
	if len(r.data) > 0 {
		refuse("%d stray bytes follow a section or a function", len(r.data))
	}
}

func appendU32(out []byte, value uint32) []byte { return binary.AppendUvarint(out, uint64(value)) }

func appendSized(out, content []byte) []byte {
	return append(appendU32(out, uint32(len(content))), content...)
}

// constSize is the length of what appendConst appends.
const constSize = 6

// appendConst appends an i32.const of fixed length, which can be overwritten
// once the value is known. The value is below 2³¹.
func appendConst(out []byte, value uint32) []byte {
	return append(out, opI32Const, byte(value)|0x80, byte(value>>7)|0x80, byte(value>>14)|0x80, byte(value>>21)|0x80, byte(value>>28))
}
