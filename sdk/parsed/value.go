// Package parsed reads a plugin's settings and a request's spec without encoding/json, which
// adds over a megabyte to a Go guest. The host parses the JSON, and this package walks the result.
//
// A reader is a function from a [Value] to a Go value. [Value.Text] and its like are readers,
// and [List], [Map] and [Optional] make readers from others:
//
//	err := v.Read(
//		parsed.Key("levels", &c.levels, parsed.List(parsed.Value.Text)),
//		parsed.Key("limit", &c.limit, parsed.Value.Int),
//	)
//
// As in encoding/json, null reads as the zero value.
package parsed

import (
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"strconv"

	"github.com/berth-scheduler/berth/abi"
)

// A Value is a JSON value. The zero value is null.
type Value struct {
	data   []byte // the header and what follows it
	source []byte // the whole JSON text
}

// A Kind is the type of a value.
type Kind uint8

// The kinds of value.
const (
	KindNull Kind = iota
	KindBool
	KindNumber
	KindText
	KindList
	KindObject
)

// Parse parses JSON text. The value refers to the text, which must not change while the value is in use.
func Parse(text []byte) (Value, error) {
	for size := 256 + 8*min(len(text), 1<<16); ; {
		data := make([]byte, size)
		if size = parse(data, text); size < 0 {
			return Value{}, errors.New("want JSON of at most 4 MiB")
		} else if size <= len(data) {
			return Value{data[:size], text}, nil
		}
	}
}

func (v Value) header(index int) uint32 {
	if v.data == nil {
		return 0
	}
	return binary.LittleEndian.Uint32(v.data[4*index:])
}

// Kind returns the value's type.
func (v Value) Kind() Kind {
	return [...]Kind{
		abi.ValueFalse: KindBool, abi.ValueTrue: KindBool, abi.ValueNumber: KindNumber,
		abi.ValueText: KindText, abi.ValueList: KindList, abi.ValueObject: KindObject,
	}[v.header(0)]
}

// JSON returns the value as it was spelled.
func (v Value) JSON() []byte {
	if v.data == nil {
		return []byte("null")
	}
	return v.source[v.header(2):v.header(3):v.header(3)]
}

// has reports whether the value is of a kind. Any other kind but null is an error.
func (v Value) has(kind Kind, wanted string) (bool, error) {
	if found := v.Kind(); found != kind && found != KindNull {
		names := [...]string{KindBool: "bool", KindNumber: "number", KindText: "string", KindList: "array", KindObject: "object"}
		return false, &wrongType{found: names[found], wanted: wanted}
	}
	return v.Kind() == kind, nil
}

func (v Value) badNumber(wanted string) error {
	spelled := v.JSON()
	return &wrongType{found: "number " + string(spelled[:min(len(spelled), 64)]), wanted: wanted}
}

// Bool reads true or false.
func (v Value) Bool() (bool, error) {
	_, err := v.has(KindBool, "true or false")
	return abi.ValueKind(v.header(0)) == abi.ValueTrue, err
}

// Text reads a string.
func (v Value) Text() (string, error) {
	if ok, err := v.has(KindText, "a string"); !ok {
		return "", err
	}
	return string(v.data[abi.ValueHeader:]), nil
}

// Float reads a finite number.
func (v Value) Float() (float64, error) {
	if ok, err := v.has(KindNumber, "a number"); !ok {
		return 0, err
	}
	if x := math.Float64frombits(binary.LittleEndian.Uint64(v.data[abi.ValueHeader:])); !math.IsInf(x, 0) {
		return x, nil
	}
	return 0, v.badNumber("a number")
}

// Int reads a whole number, exactly.
func (v Value) Int() (int, error) { return v.whole(math.MinInt, "a whole number") }

// Count reads a whole number that is 0 or more.
func (v Value) Count() (int, error) { return v.whole(0, "a whole number, 0 or more") }

func (v Value) whole(least int, wanted string) (int, error) {
	if ok, err := v.has(KindNumber, wanted); !ok {
		return 0, err
	}
	if n, err := strconv.Atoi(string(v.JSON())); err == nil && n >= least {
		return n, nil
	}
	return 0, v.badNumber(wanted)
}

// next takes the first value off the content of a list or an object.
func (v Value) next(content []byte) (first Value, rest []byte) {
	size := abi.ValueHeader + binary.LittleEndian.Uint32(content[4:])
	return Value{content[:size], v.source}, content[size:]
}

func (v Value) content(kind Kind) []byte {
	if v.Kind() != kind {
		return nil
	}
	return v.data[abi.ValueHeader:]
}

// Items yields the items of a list. Any other value has none.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		var item Value
		for rest := v.content(KindList); len(rest) > 0; {
			if item, rest = v.next(rest); !yield(item) {
				return
			}
		}
	}
}

// Entries yields the keys and values of an object, as they were written. Any other value has none.
func (v Value) Entries() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		var key, value Value
		for rest := v.content(KindObject); len(rest) > 0; {
			key, rest = v.next(rest)
			if value, rest = v.next(rest); !yield(string(key.data[abi.ValueHeader:]), value) {
				return
			}
		}
	}
}
