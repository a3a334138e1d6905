package input

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
)

// A collector parses a file's records in batches, on all cores. It still reports the mistake that comes first in the file.
type collector[T any] struct {
	parse func([]byte) (T, error)
	id    func(*T) string

	records []T
	lines   map[string]int // by id

	text    []byte // of the waiting records
	waiting []waitingRecord
}

type waitingRecord struct {
	from, to, line int
	err            error
}

func (c *collector[T]) add(record []byte, line int) error {
	const batchRecords, batchBytes = 4096, 1 << 20
	c.waiting = append(c.waiting, waitingRecord{from: len(c.text), to: len(c.text) + len(record), line: line})
	c.text = append(c.text, record...)
	if len(c.waiting) < batchRecords && len(c.text) < batchBytes {
		return nil
	}
	return c.parseWaiting()
}

func (c *collector[T]) finish() ([]T, error) {
	if err := c.parseWaiting(); err != nil {
		return nil, err
	}
	return c.records, nil
}

func (c *collector[T]) parseWaiting() error {
	const leastShare = 128
	before := len(c.records)
	if cap(c.records)-before < len(c.waiting) { // doubling leaves less garbage than append does
		c.records = slices.Grow(c.records, max(before, len(c.waiting)))
	}
	c.records = c.records[:before+len(c.waiting)]
	parsed, share := c.records[before:], max(len(c.waiting)/runtime.GOMAXPROCS(0)+1, leastShare)
	parseFrom := func(first int) {
		for i := first; i < min(first+share, len(c.waiting)); i++ {
			w := &c.waiting[i]
			parsed[i], w.err = c.parse(c.text[w.from:w.to])
		}
	}
	var others sync.WaitGroup
	for first := share; first < len(c.waiting); first += share {
		others.Go(func() { parseFrom(first) })
	}
	parseFrom(0)
	others.Wait()

	for i, w := range c.waiting {
		if w.err != nil {
			return &lineError{w.line + linesBefore(c.text[w.from:w.to], w.err), w.err}
		}
		id := c.id(&parsed[i])
		if first, repeated := c.lines[id]; repeated {
			return &lineError{w.line, fmt.Errorf("the id %.100q is already on line %d; give each its own", id, first)}
		}
		c.lines[id] = w.line
	}
	c.text, c.waiting = c.text[:0], c.waiting[:0]
	return nil
}
