package boltpages

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
)

// A page begins with its head and a table of elements. Their keys and values follow, with no gaps.
type pageHead struct {
	ID             uint64
	Kind, Elements uint16
	Overflow       uint32 // the further pages that it fills
}

const (
	pageHeadSize, elementSize, bucketHeadSize = 16, 16, 16

	branchPage, leafPage = 1, 2
	bucketElement        = 1

	// maxDepth is far beyond any real tree, and bounds the recursion.
	maxDepth = 64
)

type element struct {
	key, value []byte
	flags      uint32 // of a leaf
	child      uint64 // of a branch
}

// bounds is what a branch says of the keys below one of its elements. Nil says nothing.
type bounds struct{ first, below []byte }

type walk struct {
	file     io.ReaderAt
	pageSize uint64
	seen     []bool
}

func damage(page uint64, what string) error { return Damage(fmt.Sprintf("page %d %s", page, what)) }

func (w *walk) page(id uint64, keys bounds, depth int) error {
	data, err := w.read(id, id, 1)
	if err != nil {
		return err
	}
	head := headOf(data)
	if head.ID != id {
		return damage(id, "does not carry its own number")
	}
	if head.Overflow > 0 {
		rest, err := w.read(id, id+1, uint64(head.Overflow))
		if err != nil {
			return err
		}
		data = append(data, rest...)
	}
	return w.content(id, data, keys, depth)
}

// read returns a run of pages that belong to an owner, and that nothing else has claimed.
func (w *walk) read(owner, first, count uint64) ([]byte, error) {
	const headers = 2
	if pages := uint64(len(w.seen)); first < headers || first >= pages || count > pages-first {
		return nil, damage(owner, "lies outside the file")
	}
	for id := first; id < first+count; id++ {
		if w.seen[id] {
			return nil, damage(id, "is used twice")
		}
		w.seen[id] = true
	}
	data := make([]byte, count*w.pageSize)
	_, err := w.file.ReadAt(data, int64(first*w.pageSize))
	return data, err
}

func headOf(data []byte) (head pageHead) {
	_, _ = binary.Decode(data, order, &head) // data that is too short leaves a head of no kind
	return head
}

func (w *walk) content(id uint64, data []byte, keys bounds, depth int) error {
	elements, ok := elementsOf(data)
	if !ok || depth > maxDepth {
		return damage(id, "is malformed")
	}
	if !inOrder(elements, keys) {
		return damage(id, "has keys out of order")
	}
	isBranch := headOf(data).Kind == branchPage
	for i, e := range elements {
		var err error
		if isBranch {
			within := bounds{e.key, keys.below}
			if i+1 < len(elements) {
				within.below = elements[i+1].key
			}
			err = w.page(e.child, within, depth+1)
		} else if e.flags == bucketElement {
			err = w.bucket(id, e.value, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// bucket checks a bucket's tree. A small bucket has no page, and holds its one leaf itself.
func (w *walk) bucket(owner uint64, value []byte, depth int) error {
	if len(value) < bucketHeadSize {
		return damage(owner, "has a bucket that is cut short")
	}
	root, inline := order.Uint64(value), value[bucketHeadSize:]
	if root != 0 && len(inline) == 0 {
		return w.page(root, bounds{}, depth)
	}
	if root != 0 || headOf(inline).Kind != leafPage {
		return damage(owner, "has a malformed bucket")
	}
	return w.content(owner, inline, bounds{}, depth)
}

func elementsOf(data []byte) (elements []element, ok bool) {
	head := headOf(data)
	next := pageHeadSize + elementSize*uint64(head.Elements) // where the next key must begin
	if next > uint64(len(data)) || head.Kind != leafPage && (head.Kind != branchPage || head.Elements == 0) {
		return nil, false
	}
	for i := range uint64(head.Elements) {
		at := pageHeadSize + elementSize*i
		word := func(n uint64) uint64 { return uint64(order.Uint32(data[at+4*n:])) }
		var e element
		var offset, keySize, valueSize uint64
		if head.Kind == branchPage {
			offset, keySize, e.child = word(0), word(1), order.Uint64(data[at+8:])
		} else {
			e.flags, offset, keySize, valueSize = uint32(word(0)), word(1), word(2), word(3)
		}
		end := next + keySize + valueSize
		if at+offset != next || keySize == 0 || end > uint64(len(data)) || e.flags > bucketElement {
			return nil, false
		}
		e.key, e.value = data[next:next+keySize], data[next+keySize:end]
		elements, next = append(elements, e), end
	}
	return elements, true
}

// inOrder also wants a page to begin with the very key that its parent has for
// it, because a write finds the parent's element by that key.
func inOrder(elements []element, keys bounds) bool {
	if len(elements) == 0 {
		return keys.first == nil
	}
	for i := 1; i < len(elements); i++ {
		if bytes.Compare(elements[i-1].key, elements[i].key) >= 0 {
			return false
		}
	}
	first, last := elements[0].key, elements[len(elements)-1].key
	return (keys.first == nil || bytes.Equal(first, keys.first)) && (keys.below == nil || bytes.Compare(last, keys.below) < 0)
}
