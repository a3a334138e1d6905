package sdk

import (
	"math"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk/vec"
)

// Codes with a fixed meaning.
const (
	// Missing is the code of a candidate that lacks the label.
	Missing = 0
	// Unknown is the code of text that no candidate has. It is in no column.
	Unknown = math.MaxUint32 - 1
)

// A Dictionary translates between text and the codes of one column. Codes are
// small numbers from 1, so they can index a slice. They are good for one call.
type Dictionary struct {
	batch  *Batch
	column abi.Column
	name   string
}

// Code returns the code of text, or [Unknown].
func (d Dictionary) Code(text string) uint32 {
	if code, ok := d.batch.source.Code(d.column, d.name, text); ok {
		return code
	}
	return Unknown
}

// Text returns what a code stands for, or "" for [Missing].
func (d Dictionary) Text(code uint32) string {
	text, _ := d.batch.source.Text(d.column, d.name, code)
	return text
}

// Labels is a label, or the id, of each candidate.
type Labels struct {
	Dictionary
	order abi.Column
}

// Codes returns each candidate's code.
func (l Labels) Codes() []uint32 { return l.batch.uint32s(l.column, l.name) }

// Order returns numbers that compare as the values' bytes do, to sort by
// without fetching any text. It is 0 for a candidate that lacks the label.
func (l Labels) Order() []uint32 { return l.batch.uint32s(l.order, l.name) }

// Sets is a set of each candidate.
type Sets struct {
	Dictionary
	offsets, codes []uint32
}

// Of returns the codes in the set of candidate i, each once.
func (s *Sets) Of(i int) []uint32 { return s.codes[s.offsets[i]:s.offsets[i+1]] }

// Len returns the size of the set of candidate i.
func (s *Sets) Len(i int) int { return int(s.offsets[i+1] - s.offsets[i]) }

// Holding gives 1 for each candidate whose set holds the text, and 0 for the
// others, in the memory of buffer if that is enough. It is several times as fast as a search of each set.
func (s *Sets) Holding(text string, buffer []uint32) []uint32 {
	return vec.CountInRuns(buffer, s.codes, s.offsets, s.Code(text))
}

// Offsets returns two columns for a [vec.Formula]. The size of each candidate's set is end − start.
func (s *Sets) Offsets() (start, end []uint32) { return s.offsets[:len(s.offsets)-1], s.offsets[1:] }

// A CodeSet is the codes of some texts, to test a column against. Keep it in a
// field of the plugin; the zero value is ready.
type CodeSet struct{ has []bool }

// Reset makes it the set of these texts, for this call.
func (s *CodeSet) Reset(d Dictionary, texts []string) {
	s.has = s.has[:0]
	for _, text := range texts {
		if code := d.Code(text); code != Unknown {
			s.has = grownTo(s.has, code)
			s.has[code] = true
		}
	}
}

// Has reports whether a code is in the set, which [Missing] never is.
func (s *CodeSet) Has(code uint32) bool { return int(code) < len(s.has) && s.has[code] }

// A Memo works out something from each distinct text of a column, once. Keep it
// in a field of the plugin.
type Memo[T any] struct {
	dictionary Dictionary
	compute    func(text string) T
	entries    []memoEntry[T]
}

type memoEntry[T any] struct {
	value T
	known bool
}

// Reset sets the column and the function, for this call.
func (m *Memo[T]) Reset(d Dictionary, compute func(text string) T) {
	m.dictionary, m.compute, m.entries = d, compute, m.entries[:0]
}

// Of returns what the function makes of a code's text.
func (m *Memo[T]) Of(code uint32) T {
	m.entries = grownTo(m.entries, code)
	e := &m.entries[code]
	if !e.known {
		e.value, e.known = m.compute(m.dictionary.Text(code)), true
	}
	return e.value
}

func grownTo[T any](s []T, index uint32) []T {
	if int(index) < len(s) {
		return s
	}
	return append(s, make([]T, int(index)+1-len(s))...)
}

// Zeroed returns n zeros, in the memory of s if that is enough. It is for the
// buffers that a plugin keeps from call to call.
func Zeroed[T any](s []T, n int) []T {
	s = resized(s, n)
	clear(s)
	return s
}
