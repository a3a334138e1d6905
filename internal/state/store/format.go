package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"go.etcd.io/bbolt"
)

// A Format is a version of the file's layout. Each has a bucket for each kind of
// record, with JSON by id, and its version in the bucket "meta".
type Format string

const (
	// Format1 has no checksums. It is upgraded on opening, and written only for going back.
	Format1 Format = "1"
	// Format2 puts a checksum before each record. The sum of all checksums is in
	// "meta", which reveals a record that is missing, extra or out of date.
	//
	// New kinds of record and new fields need no new format, because a Berth that
	// meets one that it doesn't know refuses the file.
	Format2 Format = "2"
)

const checksumSize = 4

var (
	metaBucket         = []byte("meta")
	versionKey, sumKey = []byte("version"), []byte("sum")
	castagnoli         = crc32.MakeTable(crc32.Castagnoli)
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("the file is damaged or is not Berth's (%s); restore it from a backup, or move it away to start with no state", fmt.Sprintf(format, args...))
}

func tooNew(format string, args ...any) error {
	return fmt.Errorf("%s; run the newer Berth that wrote the file, or restore a backup if there was none", fmt.Sprintf(format, args...))
}

// checksum covers the kind and the id too, so that a record cannot move.
func checksum(kind, id, data []byte) (sum uint32) {
	for _, part := range [][]byte{kind, {0}, id, {0}, data} {
		sum = crc32.Update(sum, castagnoli, part)
	}
	return sum
}

// split returns the two parts of a stored value. An absent value counts as 0.
func split(value []byte) (checksum uint32, data []byte) {
	if len(value) < checksumSize {
		return 0, nil
	}
	return binary.BigEndian.Uint32(value), value[checksumSize:]
}

func storedSum(tx *bbolt.Tx) uint64 {
	var sum [8]byte
	copy(sum[:], tx.Bucket(metaBucket).Get(sumKey))
	return binary.BigEndian.Uint64(sum[:])
}

func formatOf(tx *bbolt.Tx) (Format, error) {
	meta := tx.Bucket(metaBucket)
	if meta == nil || meta.Get(versionKey) == nil {
		return "", damaged("it has no format version")
	}
	format := Format(meta.Get(versionKey))
	if format != Format1 && format != Format2 {
		return "", tooNew("the state has format version %.20q, and this Berth reads versions up to %s", format, Format2)
	}
	return format, nil
}

// mark gives a new file its version.
func (f Format) mark(tx *bbolt.Tx) error {
	meta, err := tx.CreateBucket(metaBucket)
	if err != nil {
		return err
	}
	return meta.Put(versionKey, []byte(f))
}

// visit calls a function with the JSON of each record. In format 2 it fails unless
// the records are exactly those that were written.
func (f Format) visit(tx *bbolt.Tx, each func(kind, id, data []byte) error) error {
	var sum uint64
	err := tx.ForEach(func(kind []byte, bucket *bbolt.Bucket) error {
		if bucket == nil {
			return damaged("%.40q is not a bucket", kind)
		}
		if bytes.Equal(kind, metaBucket) {
			return nil
		}
		return bucket.ForEach(func(id, value []byte) error {
			if f == Format1 {
				return each(kind, id, value)
			}
			stored, data := split(value)
			if stored != checksum(kind, id, data) {
				return damaged("the record %.100q in %.40q does not match its checksum", id, kind)
			}
			sum += uint64(stored)
			return each(kind, id, data)
		})
	})
	if err == nil && f == Format2 && sum != storedSum(tx) {
		return damaged("the records do not add up to the stored checksum, so some are missing or out of date")
	}
	return err
}

func (f Format) verify(tx *bbolt.Tx) error {
	return f.visit(tx, func(_, _, _ []byte) error { return nil })
}

func (f Format) read(tx *bbolt.Tx) (Records, error) {
	// Where checksums rule out damage, what cannot be read comes from a later release.
	unreadable := tooNew
	if f == Format1 {
		unreadable = damaged
	}
	all := NewRecords()
	collections := all.byKind()
	err := f.visit(tx, func(kind, id, data []byte) error {
		into := collections[string(kind)]
		if into == nil {
			return unreadable("it holds records of the unknown kind %.40q", kind)
		}
		if err := into.decode(string(id), data); err != nil {
			return unreadable("the record %.100q in %.40q cannot be read: %v", id, kind, err)
		}
		return nil
	})
	return all, err
}

func (f Format) write(tx *bbolt.Tx, records Records) error {
	sum := storedSum(tx)
	for kind, records := range records.byKind() {
		bucket, err := tx.CreateBucketIfNotExists([]byte(kind))
		if err != nil {
			return err
		}
		// bbolt splits a page only on commit, so keys out of order take quadratic time.
		for _, id := range records.sortedIDs() {
			data, err := records.encode(id)
			if err != nil {
				return err
			}
			key, value := []byte(id), f.value(kind, id, data)
			before, _ := split(bucket.Get(key))
			after, _ := split(value)
			sum += uint64(after) - uint64(before)
			if err := replace(bucket, key, value); err != nil {
				return err
			}
		}
	}
	if f == Format1 {
		return nil
	}
	return tx.Bucket(metaBucket).Put(sumKey, binary.BigEndian.AppendUint64(nil, sum))
}

// value is what the file holds for a record's JSON, and nil for an absent record.
func (f Format) value(kind, id string, data []byte) []byte {
	if f == Format1 || data == nil {
		return data
	}
	value := make([]byte, 0, checksumSize+len(data))
	value = binary.BigEndian.AppendUint32(value, checksum([]byte(kind), []byte(id), data))
	return append(value, data...)
}

func replace(bucket *bbolt.Bucket, key, value []byte) error {
	if value == nil {
		return bucket.Delete(key)
	}
	return bucket.Put(key, value)
}
