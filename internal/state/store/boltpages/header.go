// Package boltpages checks the structure of a bbolt file before bbolt reads it.
//
// bbolt trusts every page but its two headers. One flipped bit can make it read
// outside the file, follow a cycle until memory runs out, or panic in a goroutine
// of its own. Its own Check has the same trust, and a program can recover from none of these.
package boltpages

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"io"
	"math"
)

// bbolt writes numbers in the byte order of the machine.
var order = binary.NativeEndian

// A header is the content of one of the file's first two pages. Commits write them in turn.
type header struct {
	_                               pageHead
	Magic, Version, PageSize, Flags uint32
	Root, Sequence                  uint64
	FreeList, Pages, Commit         uint64
	Checksum                        uint64
}

const (
	magic, version           = 0xED0CDAED, 2
	noFreeList               = math.MaxUint64
	minPageSize, maxPageSize = 1 << 10, 1 << 24
)

// readHeader returns nil if there is no sound header at the offset.
func readHeader(file io.ReaderAt, offset int64) (*header, error) {
	var h header
	data := make([]byte, binary.Size(h))
	if _, err := file.ReadAt(data, offset); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	_, _ = binary.Decode(data, order, &h) // the size is right
	hash := fnv.New64a()
	_, _ = hash.Write(data[pageHeadSize : len(data)-8])
	if h.Magic != magic || h.Version != version || h.Checksum != hash.Sum64() || h.PageSize < minPageSize {
		return nil, nil
	}
	return &h, nil
}

func readHeaders(file io.ReaderAt) (first, second *header, err error) {
	if first, err = readHeader(file, 0); err != nil {
		return nil, nil, err
	}
	if first != nil {
		second, err = readHeader(file, int64(first.PageSize))
		return first, second, err
	}
	// Only a header tells the size of a page, and so where the second one is.
	for size := int64(minPageSize); size <= maxPageSize && second == nil && err == nil; size *= 2 {
		second, err = readHeader(file, size)
	}
	return nil, second, err
}

// Findings is what is worth knowing of a file that bbolt can read safely.
type Findings struct {
	// Unused means that nothing was ever committed. The rest of the file is then not checked.
	Unused bool
	// HeaderLost means that one header is damaged, and it may have been that of the last commit.
	HeaderLost bool
	// HasFreeList means that the file lists its free pages. That list is not checked,
	// and only writing needs it.
	HasFreeList bool
}

// Damage is an error that says what is wrong with the file's content.
type Damage string

func (d Damage) Error() string { return string(d) }

// Check reads each page that is in use, once. Its error is a [Damage], or the file's own.
func Check(file io.ReaderAt, size int64) (Findings, error) {
	first, second, err := readHeaders(file)
	switch {
	case err != nil:
		return Findings{}, err
	case first == nil && second == nil:
		return Findings{}, Damage("both of its headers are unreadable")
	case first != nil && first.Commit == 0 && (second == nil || second.Commit == 1): // as bbolt makes a new file
		return Findings{Unused: true}, nil
	}
	newest := first
	if first == nil || second != nil && second.Commit > first.Commit {
		newest = second
	}
	if newest.Pages > uint64(size)/uint64(newest.PageSize) {
		return Findings{}, Damage("it is cut short")
	}
	w := walk{file: file, pageSize: uint64(newest.PageSize), seen: make([]bool, newest.Pages)}
	findings := Findings{HeaderLost: first == nil || second == nil, HasFreeList: newest.FreeList != noFreeList}
	return findings, w.page(newest.Root, bounds{}, 0)
}
