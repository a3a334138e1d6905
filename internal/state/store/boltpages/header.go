// Package boltpages checks the structure of a bbolt file before bbolt reads it.
//
// bbolt validates its two header pages and trusts all the others. One flipped bit can make it
// read outside the file, follow a cycle until memory runs out, or panic in one of its own
// goroutines. A program cannot recover from any of these. bbolt's own Check does not help,
// because it trusts the pages in the same way.
package boltpages

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"io"
	"math"
)

// bbolt writes numbers in the byte order of the machine.
var byteOrder = binary.NativeEndian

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

// readHeader returns nil if there is no valid header at the offset.
func readHeader(file io.ReaderAt, offset int64) (*header, error) {
	var h header
	data := make([]byte, binary.Size(h))
	if _, err := file.ReadAt(data, offset); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	_, _ = binary.Decode(data, byteOrder, &h) // the size is right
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
	// The second header is one page into the file, but the page size was in the damaged first
	// header. Try each possible size.
	for size := int64(minPageSize); size <= maxPageSize && second == nil && err == nil; size *= 2 {
		second, err = readHeader(file, size)
	}
	return nil, second, err
}

// Findings describes a file that passed the check.
type Findings struct {
	// Unused means that nothing was ever committed. The rest of the file is then not checked.
	Unused bool
	// HeaderLost means that one header is damaged, and it may have been that of the last commit.
	HeaderLost bool
	// HasFreeList means that the file lists its free pages. That list is not checked,
	// and only writing needs it.
	HasFreeList bool
}

// Damage is the error for a corrupt file, as opposed to an I/O error. Its text says what is
// wrong.
type Damage string

func (d Damage) Error() string { return string(d) }

// Check verifies every page that is in use, reading each one once. It returns a [Damage] if
// the file is corrupt. Any other error comes from reading the file.
func Check(file io.ReaderAt, size int64) (Findings, error) {
	first, second, err := readHeaders(file)
	switch {
	case err != nil:
		return Findings{}, err
	case first == nil && second == nil:
		return Findings{}, Damage("both of its headers are unreadable")
	case first != nil && first.Commit == 0 && (second == nil || second.Commit == 1): // the commit numbers of a newly created file
		return Findings{Unused: true}, nil
	}
	newest := first
	if first == nil || second != nil && second.Commit > first.Commit {
		newest = second
	}
	if newest.Pages > uint64(size)/uint64(newest.PageSize) {
		return Findings{}, Damage("it is cut short")
	}
	checker := treeChecker{file: file, pageSize: uint64(newest.PageSize), seen: make([]bool, newest.Pages)}
	findings := Findings{HeaderLost: first == nil || second == nil, HasFreeList: newest.FreeList != noFreeList}
	return findings, checker.checkPage(newest.Root, keyRange{}, 0)
}
