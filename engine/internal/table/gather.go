package table

import (
	"math"

	"github.com/berth-scheduler/berth/abi"
)

// This file copies the columns of the ABI out of the table. The rows are always ascending, and never empty.

func gather[T any](dst, column []T, rows []uint32) {
	if first := rows[0]; int(rows[len(rows)-1]-first) == len(rows)-1 {
		copy(dst, column[first:int(first)+len(rows)])
		return
	}
	dst = dst[:len(rows)]
	for i, row := range rows {
		dst[i] = column[row]
	}
}

// readOrBuild calls read with the table locked. If read finds that what it needs has
// not been built yet, it is called again under the write lock, with mayBuild set.
func (t *Table) readOrBuild(read func(mayBuild bool) (done bool)) {
	done := false
	t.Read(func(Reader) { done = read(false) })
	if !done {
		t.mu.Lock()
		defer t.mu.Unlock()
		read(true)
	}
}

// readColumn calls a function on a column, with the table locked.
func readColumn[C column](v *View, key columnKey, read func(C)) {
	v.table.readOrBuild(func(mayBuild bool) bool {
		found, ok := v.grid.column(key, mayBuild).(C)
		if ok {
			read(found)
		}
		return ok
	})
}

func (v *View) readResource(name string, read func(*resourceColumn)) {
	readColumn(v, columnKey{kindResource, name}, func(base *resourceColumn) { read(v.patched(base)) })
}

// Capacity gathers the capacity of a resource, in units.
func (v *View) Capacity(resource string, rows []uint32, dst []float64) {
	v.readResource(resource, func(c *resourceColumn) { gather(dst, c.floatCapacity, rows) })
}

// Taken gathers what is taken of a resource, in units.
func (v *View) Taken(resource string, rows []uint32, dst []float64) {
	v.readResource(resource, func(c *resourceColumn) { gather(dst, c.floatTaken, rows) })
}

// ExactCapacity gathers the capacity of a resource, in thousandths.
func (v *View) ExactCapacity(resource string, rows []uint32, dst []int64) {
	v.readResource(resource, func(c *resourceColumn) { gather(dst, c.capacity, rows) })
}

// ExactTaken gathers what is taken of a resource, in thousandths.
func (v *View) ExactTaken(resource string, rows []uint32, dst []int64) {
	v.readResource(resource, func(c *resourceColumn) { gather(dst, c.taken, rows) })
}

// Metric gathers a metric. It gives NaN where the metric is missing, or older than a ttl. A ttl of 0 is none.
func (v *View) Metric(name string, now, ttl int64, rows []uint32, dst []float64) {
	readColumn(v, columnKey{kindMetric, name}, func(c *metricColumn) {
		gather(dst, c.values, rows)
		if ttl <= 0 {
			return
		}
		for i, row := range rows {
			if now-c.at[row] > ttl {
				dst[i] = math.NaN()
			}
		}
	})
}

// Serials gathers the candidates' serials.
func (v *View) Serials(rows []uint32, dst []int64) {
	v.table.mu.RLock()
	defer v.table.mu.RUnlock()
	for i, row := range rows {
		dst[i] = v.grid.records[row].serial
	}
}

// A pin keeps a column of codes for the length of one call of a plugin. The grid may
// drop that column and build it again with other codes, which the plugin must not see.
type pin struct {
	key    columnKey
	column codedColumn
}

// BeginCall starts the next call of a plugin. Codes keep their meaning until then.
func (v *View) BeginCall() {
	clear(v.pinned)
	v.pinned = v.pinned[:0]
}

// readCoded calls a function on a column of codes, with the table locked.
func (v *View) readCoded(c abi.Column, name string, read func(codedColumn)) {
	const maxPinned = 256 // a plugin may ask for endless names
	key := columnKey{kindLabel, name}
	switch c {
	case abi.ColumnID, abi.ColumnIDOrder:
		key = columnKey{kind: kindID}
	case abi.ColumnSet:
		key.kind = kindSet
	}
	for _, p := range v.pinned {
		if p.key == key {
			v.table.Read(func(Reader) { read(p.column) })
			return
		}
	}
	readColumn(v, key, func(found codedColumn) {
		if len(v.pinned) < maxPinned {
			v.pinned = append(v.pinned, pin{key, found})
		}
		read(found)
	})
}

// Code returns the code that a column has for a text.
func (v *View) Code(c abi.Column, name, text string) (code uint32, known bool) {
	v.readCoded(c, name, func(found codedColumn) { code, known = found.codeBook().codeOf[text] })
	return code, known
}

// Text returns the text that a code stands for in a column.
func (v *View) Text(c abi.Column, name string, code uint32) (text string, known bool) {
	v.readCoded(c, name, func(found codedColumn) {
		if texts := found.codeBook().texts; code != 0 && int64(code) <= int64(len(texts)) {
			text, known = texts[code-1], true
		}
	})
	return text, known
}

// Codes gathers the codes of a label or of the ids. For ColumnLabelOrder and ColumnIDOrder, it gathers the texts' ranks.
func (v *View) Codes(c abi.Column, name string, rows, dst []uint32) {
	v.readCoded(c, name, func(found codedColumn) {
		labels, _ := found.(*labelColumn)
		gather(dst, labels.codes, rows)
		if c == abi.ColumnLabelOrder || c == abi.ColumnIDOrder {
			ranks := labels.ranks()
			for i, code := range dst[:len(rows)] {
				dst[i] = ranks[code]
			}
		}
	})
}

// Sets gathers a set: one offset more than there are rows, and then the codes of the elements.
// It returns the length that this needs, and writes only as much as fits.
func (v *View) Sets(name string, rows, dst []uint32) (length int) {
	v.readCoded(abi.ColumnSet, name, func(found codedColumn) {
		sets, _ := found.(*setColumn)
		length = gatherSets(dst, sets.sets, rows)
	})
	return length
}

func gatherSets(dst []uint32, sets [][]uint32, rows []uint32) int {
	n := len(rows)
	length := n + 1
	for i, row := range rows {
		dst[i] = uint32(length - n - 1)
		if set := sets[row]; length+len(set) <= len(dst) {
			for k, code := range set { // most sets are too small for copy to be faster
				dst[length+k] = code
			}
		}
		length += len(sets[row])
	}
	if length <= len(dst) {
		dst[n] = uint32(length - n - 1)
	}
	return length
}
