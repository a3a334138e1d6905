package abi

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
)

// A ValueKind is the type of a JSON value, as the import parse gives it.
type ValueKind uint32

// The kinds of value, each with what follows its header.
const (
	ValueNull   ValueKind = 0
	ValueFalse  ValueKind = 1
	ValueTrue   ValueKind = 2
	ValueNumber ValueKind = 3 // f64
	ValueText   ValueKind = 4 // UTF-8, with no escapes
	ValueList   ValueKind = 5 // a value for each item
	ValueObject ValueKind = 6 // for each entry, a text and a value
)

// ValueHeader is the size of a value's header. That is four u32: the kind, the size of what
// follows, and the offsets in the JSON at which the value begins and ends.
const ValueHeader = 16

// MaxParsed is the most bytes of JSON that can be parsed at once. One long string is a single
// token, so this also bounds how long the host works without a look at the deadline.
const MaxParsed = 4 << 20

// ParseValue is the host's side of the import parse. It returns the length of the parsed value, or
// [Absent] for what is not JSON within the limit. If the length is over len(dst), dst is undefined.
// It calls progress for each token, so that the caller can keep to a deadline.
func ParseValue(dst, text []byte, progress func()) int {
	if len(text) > MaxParsed || !json.Valid(text) {
		return Absent
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	w := valueWriter{dst: dst}
	for w.length == 0 || len(w.open) > 0 {
		progress()
		from := len(text) - len(bytes.TrimLeft(text[decoder.InputOffset():], " \t\r\n,:"))
		token, err := decoder.Token()
		if err != nil { // the text has changed, because dst overlaps it
			return Absent
		}
		w.write(token, from, int(decoder.InputOffset()))
	}
	return w.length
}

// A valueWriter goes on counting when its buffer is full.
type valueWriter struct {
	dst    []byte
	length int
	open   []int // where the unfinished values begin
}

func (w *valueWriter) write(token json.Token, from, to int) {
	switch token := token.(type) {
	case json.Delim:
		switch token {
		case '[':
			w.begin(ValueList, from)
			return
		case '{':
			w.begin(ValueObject, from)
			return
		}
	case bool:
		w.begin(map[bool]ValueKind{false: ValueFalse, true: ValueTrue}[token], from)
	case json.Number:
		number, _ := token.Float64() // one that is out of range becomes infinite
		w.begin(ValueNumber, from)
		w.add(binary.LittleEndian.AppendUint64(nil, math.Float64bits(number)))
	case string:
		w.begin(ValueText, from)
		w.add([]byte(token))
	default:
		w.begin(ValueNull, from)
	}
	w.end(to)
}

func (w *valueWriter) add(data []byte) {
	copy(w.dst[min(w.length, len(w.dst)):], data)
	w.length += len(data)
}

func (w *valueWriter) set(at, number int) {
	if at+4 <= len(w.dst) {
		binary.LittleEndian.PutUint32(w.dst[at:], uint32(number))
	}
}

func (w *valueWriter) begin(kind ValueKind, from int) {
	w.set(w.length, int(kind))
	w.set(w.length+8, from)
	w.open, w.length = append(w.open, w.length), w.length+ValueHeader
}

func (w *valueWriter) end(to int) {
	at := w.open[len(w.open)-1]
	w.open = w.open[:len(w.open)-1]
	w.set(at+4, w.length-at-ValueHeader)
	w.set(at+12, to)
}
