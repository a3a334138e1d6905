package sdk

import (
	"context"
	"slices"
	"unsafe"

	"github.com/berth-scheduler/berth/abi"
)

// A string parameter crosses as a pointer and a length.

//go:wasmimport berth column
//go:noescape
func importColumn(kind uint32, name string, buffer unsafe.Pointer, size uint32) int32

//go:wasmimport berth members
//go:noescape
func importMembers(over, label, value string, buffer unsafe.Pointer, size uint32) int32

//go:wasmimport berth code
//go:noescape
func importCode(kind uint32, name, text string) int32

//go:wasmimport berth text
//go:noescape
func importText(kind uint32, name string, code uint32, buffer unsafe.Pointer, size uint32) int32

//go:wasmimport berth request
//go:noescape
func importRequest(field uint32, name string, buffer unsafe.Pointer, size uint32) int32

//go:wasmimport berth answer
//go:noescape
func importAnswer(kind uint32, data unsafe.Pointer, size uint32) int32

//go:wasmimport berth log
//go:noescape
func importLog(level uint32, line string)

func address[T any](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }

func size[T any](s []T) uint32 { return uint32(len(s)) * uint32(unsafe.Sizeof(s[0])) }

// answer hands values to the host, unless there are none.
func answer[T any](kind abi.Answer, values []T) {
	if len(values) > 0 {
		importAnswer(uint32(kind), address(values), size(values))
	}
}

func answerText(kind abi.Answer, text string) {
	importAnswer(uint32(kind), unsafe.Pointer(unsafe.StringData(text)), uint32(len(text)))
}

func logLine(level LogLevel, line string) { importLog(uint32(level), line) }

// hostSource is the abi.Source of a guest.
type hostSource struct{}

var textBuffer [abi.MaxName]byte

func (hostSource) Context() context.Context { return context.Background() }

func (hostSource) Float64s(c abi.Column, name string, dst []float64) bool {
	return importColumn(uint32(c), name, address(dst), size(dst)) >= 0
}

func (hostSource) Int64s(c abi.Column, name string, dst []int64) bool {
	return importColumn(uint32(c), name, address(dst), size(dst)) >= 0
}

func (hostSource) Uint32s(c abi.Column, name string, dst []uint32) int {
	return int(importColumn(uint32(c), name, address(dst), size(dst))) >> 2 // −1 stays −1
}

func (hostSource) Members(q abi.MemberQuery, dst []uint32) {
	importMembers(q.Over, q.Label, q.Value, address(dst), size(dst))
}

func (hostSource) Code(c abi.Column, name, text string) (uint32, bool) {
	code := importCode(uint32(c), name, text)
	return uint32(code), code > 0
}

func (hostSource) Text(c abi.Column, name string, code uint32) (string, bool) {
	length := importText(uint32(c), name, code, address(textBuffer[:]), abi.MaxName)
	if length < 0 {
		return "", false
	}
	return string(textBuffer[:length]), true
}

func (hostSource) AppendField(dst []byte, f abi.Field, name string) ([]byte, bool) {
	for {
		spare := dst[len(dst):cap(dst)]
		length := int(importRequest(uint32(f), name, address(spare), size(spare)))
		if length < 0 {
			return dst, false
		}
		if length <= len(spare) {
			return dst[:len(dst)+length], true
		}
		dst = slices.Grow(dst, length)
	}
}
