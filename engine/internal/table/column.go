package table

import (
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/berth-scheduler/berth/engine/internal/buffer"
)

// A column holds one fact of each row of a grid, laid out for gathering.
type column interface {
	// store writes a record's row, which is at most one past the end.
	store(row uint32, r *record)
	// bloated reports that most of the column's text is no longer in use.
	bloated() bool
}

type columnKind uint8

const (
	kindResource columnKind = iota
	kindMetric
	kindLabel
	kindID
	kindSet
	columnKinds
)

type columnKey struct {
	kind columnKind
	name string
}

// newColumn returns an empty column with memory for so many rows. Growing to that size would leave several times as much garbage.
func newColumn(key columnKey, rows int) column {
	switch key.kind {
	case kindResource:
		return &resourceColumn{
			name: key.name, leastFree: math.MaxInt64,
			capacity: make([]int64, 0, rows), taken: make([]int64, 0, rows), floatCapacity: make([]float64, 0, rows), floatTaken: make([]float64, 0, rows),
		}
	case kindMetric:
		return &metricColumn{name: key.name, values: make([]float64, 0, rows), at: make([]int64, 0, rows)}
	case kindSet:
		return &setColumn{name: key.name, sets: make([][]uint32, 0, rows)}
	default:
		return &labelColumn{key: key, codes: make([]uint32, 0, rows)}
	}
}

func store[T any](values *[]T, row uint32, value T) {
	if int(row) == len(*values) {
		*values = append(*values, value)
	} else {
		(*values)[row] = value
	}
}

// A resourceColumn has its amounts as floats too, so that a gather only copies.
type resourceColumn struct {
	name                      string
	capacity, taken           []int64
	floatCapacity, floatTaken []float64
	// leastFree is the least that any row has ever had free. A demand within it fits everywhere.
	leastFree int64
}

func (c *resourceColumn) store(row uint32, r *record) {
	capacity, taken := r.capacity.Get(c.name), r.taken(c.name)
	c.leastFree = min(c.leastFree, capacity-taken)
	store(&c.capacity, row, capacity)
	store(&c.taken, row, taken)
	store(&c.floatCapacity, row, float64(capacity)/1000)
	store(&c.floatTaken, row, float64(taken)/1000)
}

func (*resourceColumn) bloated() bool { return false }

type metricColumn struct {
	name   string
	values []float64
	at     []int64
}

func (c *metricColumn) store(row uint32, r *record) {
	m := reading{value: math.NaN()}
	if i, ok := list[reading](r.metrics).find(c.name); ok {
		m = r.metrics[i].Value
	}
	store(&c.values, row, m.value)
	store(&c.at, row, m.at)
}

func (*metricColumn) bloated() bool { return false }

// A labelColumn holds a label, or the id.
type labelColumn struct {
	dictionary
	key   columnKey
	codes []uint32
	// ranked has each row's rank. It is empty until someone asks, and again whenever there is a new text.
	ranked []uint32
}

func (c *labelColumn) store(row uint32, r *record) {
	var code uint32
	if c.key.kind == kindID {
		code = c.add(r.id)
	} else if i, ok := r.labels.find(c.key.name); ok {
		code = c.add(r.labels[i].Value)
	}
	store(&c.codes, row, code)
	if len(c.ranked) > 0 && len(c.rankOf) == len(c.texts)+1 {
		store(&c.ranked, row, c.rankOf[code])
	} else {
		c.ranked = c.ranked[:0]
	}
}

func (c *labelColumn) ranksByRow() []uint32 {
	c.sorting.Lock()
	defer c.sorting.Unlock()
	if len(c.ranked) == 0 {
		ranks := c.ranks()
		c.ranked = buffer.Resized(c.ranked, len(c.codes))
		for row, code := range c.codes {
			c.ranked[row] = ranks[code]
		}
	}
	return c.ranked
}

func (c *labelColumn) bloated() bool { return c.outgrows(len(c.codes)) }

type setColumn struct {
	dictionary
	name     string
	sets     [][]uint32
	elements int
}

func (c *setColumn) store(row uint32, r *record) {
	var codes []uint32
	if int(row) < len(c.sets) {
		c.elements -= len(c.sets[row])
		codes = c.sets[row][:0]
	}
	for _, element := range r.sets.get(c.name) {
		codes = append(codes, c.add(element))
	}
	c.elements += len(codes)
	store(&c.sets, row, codes)
}

func (c *setColumn) bloated() bool { return c.outgrows(c.elements + len(c.sets)) }

// A dictionary numbers texts from 1. It only grows, so a code keeps its meaning for as
// long as the column lives. When most texts are unused, the column is dropped and built afresh.
type dictionary struct {
	texts  []string
	codeOf map[string]uint32

	sorting sync.Mutex // guards the next two and a column's ranks, which readers of the table fill in
	sorted  []uint32
	rankOf  []uint32
}

func (d *dictionary) add(text string) uint32 {
	code, ok := d.codeOf[text]
	if !ok {
		if d.codeOf == nil {
			d.codeOf = map[string]uint32{}
		}
		d.texts = append(d.texts, text)
		code = uint32(len(d.texts))
		d.codeOf[text] = code
	}
	return code
}

func (d *dictionary) outgrows(cells int) bool { return len(d.texts) > 2*cells+64 }

// ranks gives each code its place in the order of the texts, and 0 to code 0. The caller must have locked sorting.
func (d *dictionary) ranks() []uint32 {
	if len(d.rankOf) == len(d.texts)+1 {
		return d.rankOf
	}
	for code := len(d.sorted) + 1; code <= len(d.texts); code++ {
		d.sorted = append(d.sorted, uint32(code))
	}
	slices.SortFunc(d.sorted, func(a, b uint32) int { return strings.Compare(d.texts[a-1], d.texts[b-1]) })
	d.rankOf = make([]uint32, len(d.texts)+1)
	for place, code := range d.sorted {
		d.rankOf[code] = uint32(place + 1)
	}
	return d.rankOf
}
