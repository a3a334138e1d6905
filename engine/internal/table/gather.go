package table

import (
	"math"
	"unsafe"

	"github.com/berth-scheduler/berth/abi"
)

// This file copies the columns of the ABI out of the table. The rows are always ascending, and never empty.

func gather[T any](dst, column []T, rows []uint32) {
	if first := rows[0]; int(rows[len(rows)-1]-first) == len(rows)-1 {
		copy(dst, column[first:int(first)+len(rows)])
		return
	}
	dst = dst[:len(rows)]
	// This is the engine's hottest loop. The rows ascend, so one check of the last spares a check of each.
	_ = column[rows[len(rows)-1]]
	base, size := unsafe.Pointer(unsafe.SliceData(column)), unsafe.Sizeof(column[0])
	at := func(row uint32) T { return *(*T)(unsafe.Add(base, uintptr(row)*size)) }
	for ; len(rows) >= 8 && len(dst) >= 8; rows, dst = rows[8:], dst[8:] {
		dst[0], dst[1], dst[2], dst[3] = at(rows[0]), at(rows[1]), at(rows[2]), at(rows[3])
		dst[4], dst[5], dst[6], dst[7] = at(rows[4]), at(rows[5]), at(rows[6]), at(rows[7])
	}
	for i, row := range rows {
		dst[i] = column[row]
	}
}

// readColumn calls a function on a column, with the table locked. It takes the write lock only if the column has to be built.
func readColumn[C column](v *View, key columnKey, read func(C)) {
	if !readIfBuilt(v, key, read) {
		v.table.mu.Lock()
		defer v.table.mu.Unlock()
		built, _ := v.grid.column(key, true).(C)
		read(built)
	}
}

func readIfBuilt[C column](v *View, key columnKey, read func(C)) (built bool) {
	v.table.mu.RLock()
	defer v.table.mu.RUnlock()
	found, built := v.grid.column(key, false).(C)
	if built {
		read(found)
	}
	return built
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

// Free gathers what is free of a resource and of the devices of that kind, in thousandths.
func (v *View) Free(resource string, rows []uint32, dst []int64) {
	dst = dst[:len(rows)]
	v.readResource(resource, func(c *resourceColumn) {
		capacity, taken := c.capacity, c.taken[:len(c.capacity)]
		for i, row := range rows {
			dst[i] = max(capacity[row]-taken[row], 0)
		}
	})
	if KindOf(resource) != resource {
		return
	}
	for _, device := range v.Resources(resource) {
		if device == resource || KindOf(device) != resource {
			continue
		}
		v.readResource(device, func(c *resourceColumn) {
			for i, row := range rows {
				dst[i] = SaturatingSum(dst[i], max(c.capacity[row]-c.taken[row], 0))
			}
		})
	}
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
	column column
}

// BeginCall starts the next call of a plugin. Codes keep their meaning until then.
func (v *View) BeginCall() {
	if len(v.pinned) > 0 {
		clear(v.pinned)
		v.pinned = v.pinned[:0]
	}
}

// readPinned is readColumn for a column of codes.
func readPinned[C column](v *View, key columnKey, read func(C)) {
	const maxPinned = 256 // a plugin may ask for endless names
	for _, p := range v.pinned {
		if p.key == key {
			pinned, _ := p.column.(C)
			v.table.Read(func(Reader) { read(pinned) })
			return
		}
	}
	readColumn(v, key, func(found C) {
		if len(v.pinned) < maxPinned {
			v.pinned = append(v.pinned, pin{key, found})
		}
		read(found)
	})
}

// readLabels reads a label's column, or that of the ids.
func (v *View) readLabels(c abi.Column, name string, read func(*labelColumn)) {
	if c == abi.ColumnID || c == abi.ColumnIDOrder {
		readPinned(v, columnKey{kind: kindID}, read)
	} else {
		readPinned(v, columnKey{kindLabel, name}, read)
	}
}

func (v *View) readDictionary(c abi.Column, name string, read func(*dictionary)) {
	if c == abi.ColumnSet {
		readPinned(v, columnKey{kindSet, name}, func(sets *setColumn) { read(&sets.dictionary) })
	} else {
		v.readLabels(c, name, func(labels *labelColumn) { read(&labels.dictionary) })
	}
}

// Code returns the code that a column has for a text.
func (v *View) Code(c abi.Column, name, text string) (code uint32, known bool) {
	v.readDictionary(c, name, func(d *dictionary) { code, known = d.codeOf[text] })
	return code, known
}

// Text returns the text that a code stands for in a column.
func (v *View) Text(c abi.Column, name string, code uint32) (text string, known bool) {
	v.readDictionary(c, name, func(d *dictionary) {
		if code != 0 && int64(code) <= int64(len(d.texts)) {
			text, known = d.texts[code-1], true
		}
	})
	return text, known
}

// Codes gathers the codes of a label or of the ids. For ColumnLabelOrder and ColumnIDOrder, it gathers the texts' ranks.
func (v *View) Codes(c abi.Column, name string, rows, dst []uint32) {
	v.readLabels(c, name, func(labels *labelColumn) {
		if c == abi.ColumnLabelOrder || c == abi.ColumnIDOrder {
			gather(dst, labels.ranksByRow(), rows)
		} else {
			gather(dst, labels.codes, rows)
		}
	})
}

// Sets gathers a set: one offset more than there are rows, and then the codes of the elements.
// It returns the length that this needs, and writes only as much as fits.
func (v *View) Sets(name string, rows, dst []uint32) (length int) {
	readPinned(v, columnKey{kindSet, name}, func(c *setColumn) { length = gatherSets(dst, c.sets, rows) })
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
