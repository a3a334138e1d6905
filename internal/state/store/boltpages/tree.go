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
	Overflow       uint32 // how many following pages this page extends over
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

// A keyRange is what a branch page requires of the keys in one child: they start with first,
// and are all less than below. A nil field sets no requirement.
type keyRange struct{ first, below []byte }

type treeChecker struct {
	file     io.ReaderAt
	pageSize uint64
	seen     []bool
}

func damage(page uint64, what string) error { return Damage(fmt.Sprintf("page %d %s", page, what)) }

func (c *treeChecker) checkPage(id uint64, keys keyRange, depth int) error {
	data, err := c.readPages(id, id, 1)
	if err != nil {
		return err
	}
	head := headOf(data)
	if head.ID != id {
		return damage(id, "does not carry its own number")
	}
	if head.Overflow > 0 {
		rest, err := c.readPages(id, id+1, uint64(head.Overflow))
		if err != nil {
			return err
		}
		data = append(data, rest...)
	}
	return c.checkContent(id, data, keys, depth)
}

// readPages reads count consecutive pages that belong to the page owner. It fails if one of
// them lies outside the file or has been read before, which also catches cycles.
func (c *treeChecker) readPages(owner, first, count uint64) ([]byte, error) {
	const headers = 2
	if pages := uint64(len(c.seen)); first < headers || first >= pages || count > pages-first {
		return nil, damage(owner, "lies outside the file")
	}
	for id := first; id < first+count; id++ {
		if c.seen[id] {
			return nil, damage(id, "is used twice")
		}
		c.seen[id] = true
	}
	data := make([]byte, count*c.pageSize)
	_, err := c.file.ReadAt(data, int64(first*c.pageSize))
	return data, err
}

func headOf(data []byte) (head pageHead) {
	_, _ = binary.Decode(data, byteOrder, &head) // if data is too short, Kind stays 0, which callers reject
	return head
}

func (c *treeChecker) checkContent(id uint64, data []byte, keys keyRange, depth int) error {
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
			within := keyRange{e.key, keys.below}
			if i+1 < len(elements) {
				within.below = elements[i+1].key
			}
			err = c.checkPage(e.child, within, depth+1)
		} else if e.flags == bucketElement {
			err = c.checkBucket(id, e.value, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkBucket checks a bucket's tree. A small bucket has no page of its own: its only leaf is
// stored inline, in value.
func (c *treeChecker) checkBucket(owner uint64, value []byte, depth int) error {
	if len(value) < bucketHeadSize {
		return damage(owner, "has a bucket that is cut short")
	}
	root, inline := byteOrder.Uint64(value), value[bucketHeadSize:]
	if root != 0 && len(inline) == 0 {
		return c.checkPage(root, keyRange{}, depth)
	}
	if root != 0 || headOf(inline).Kind != leafPage {
		return damage(owner, "has a malformed bucket")
	}
	return c.checkContent(owner, inline, keyRange{}, depth)
}

func elementsOf(data []byte) (elements []element, ok bool) {
	head := headOf(data)
	next := pageHeadSize + elementSize*uint64(head.Elements) // where the next key must begin
	if next > uint64(len(data)) || head.Kind != leafPage && (head.Kind != branchPage || head.Elements == 0) {
		return nil, false
	}
	for i := range uint64(head.Elements) {
		at := pageHeadSize + elementSize*i
		word := func(n uint64) uint64 { return uint64(byteOrder.Uint32(data[at+4*n:])) }
		var e element
		var offset, keySize, valueSize uint64
		if head.Kind == branchPage {
			offset, keySize, e.child = word(0), word(1), byteOrder.Uint64(data[at+8:])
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

// inOrder reports whether a page's keys ascend and lie within the range. The first key must
// equal the parent's key for this page, because bbolt uses that key to find the parent's
// element when it writes.
func inOrder(elements []element, keys keyRange) bool {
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
