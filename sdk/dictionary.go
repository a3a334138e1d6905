package sdk

import (
	"math"

	"github.com/berth-scheduler/berth/abi"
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
func (s Sets) Of(i int) []uint32 { return s.codes[s.offsets[i]:s.offsets[i+1]] }
