package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"go.etcd.io/bbolt"
)

// A Format is a version of the file's layout. In every format, each kind of record has a
// bucket that maps ids to JSON, and the bucket "meta" holds the version.
type Format string

const (
	// Format1 has no checksums. Open upgrades such a file. The format is written only in
	// backups for downgrading to an older Berth.
	Format1 Format = "1"
	// Format2 puts a checksum before each record. It also stores the sum of all checksums in
	// "meta", which reveals a record that is missing, extra or out of date.
	//
	// Adding a field or a kind of record needs no new format. An older Berth refuses a file
	// that has one that it doesn't know, so nothing is silently lost.
	Format2 Format = "2"
)

const checksumSize = 4

var (
	metaBucket         = []byte("meta")
	versionKey, sumKey = []byte("version"), []byte("sum")
	castagnoli         = crc32.MakeTable(crc32.Castagnoli)
)

// damage says what is wrong with a file.
type damage string

func (d damage) Error() string {
	return fmt.Sprintf("the file is damaged or is not Berth's (%s); restore it from a backup, or move it away to start with no state", string(d))
}

func damagedError(format string, args ...any) error { return damage(fmt.Sprintf(format, args...)) }

func tooNewError(format string, args ...any) error {
	return fmt.Errorf("%s; run the newer Berth that wrote the file, or restore a backup if there was none", fmt.Sprintf(format, args...))
}

// checksum covers the kind and the id as well as the data, so that a record under the wrong
// key is detected.
func checksum(kind, id, data []byte) (sum uint32) {
	for _, part := range [][]byte{kind, {0}, id, {0}, data} {
		sum = crc32.Update(sum, castagnoli, part)
	}
	return sum
}

// splitValue splits a stored value into its checksum and its JSON. An absent value has the
// checksum 0.
func splitValue(value []byte) (checksum uint32, data []byte) {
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
		return "", damagedError("it has no format version")
	}
	format := Format(meta.Get(versionKey))
	if format != Format1 && format != Format2 {
		return "", tooNewError("the state has format version %.20q, and this Berth reads versions up to %s", format, Format2)
	}
	return format, nil
}

// writeVersion creates the "meta" bucket of a new file, and stores the format's version in it.
func (f Format) writeVersion(tx *bbolt.Tx) error {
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
			return damagedError("%.40q is not a bucket", kind)
		}
		if bytes.Equal(kind, metaBucket) {
			return nil
		}
		return bucket.ForEach(func(id, value []byte) error {
			if f == Format1 {
				return each(kind, id, value)
			}
			stored, data := splitValue(value)
			if stored != checksum(kind, id, data) {
				return damagedError("the record %.100q in %.40q does not match its checksum", id, kind)
			}
			sum += uint64(stored)
			return each(kind, id, data)
		})
	})
	if err == nil && f == Format2 && sum != storedSum(tx) {
		return damagedError("the records do not add up to the stored checksum, so some are missing or out of date")
	}
	return err
}

func (f Format) verify(tx *bbolt.Tx) error {
	return f.visit(tx, func(_, _, _ []byte) error { return nil })
}

func (f Format) read(tx *bbolt.Tx) (Records, error) {
	// In format 2 the checksums rule out damage, so a record that cannot be decoded must come
	// from a newer Berth. Format 1 has no checksums, so there it counts as damage.
	unreadable := tooNewError
	if f == Format1 {
		unreadable = damagedError
	}
	all := NewRecords()
	collections := all.byKind()
	err := f.visit(tx, func(kind, id, data []byte) error {
		if data == nil {
			return damagedError("the record %.100q in %.40q has no value", id, kind)
		}
		if err := collections.decode(Key{string(kind), string(id)}, data); err != nil {
			return unreadable("%v", err)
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
		// Write in key order. bbolt splits pages only on commit, so inserting many keys out of
		// order takes quadratic time.
		for _, id := range records.sortedIDs() {
			data, err := records.encode(id)
			if err != nil {
				return err
			}
			key, value := []byte(id), f.value(kind, id, data)
			before, _ := splitValue(bucket.Get(key))
			after, _ := splitValue(value)
			sum += uint64(after) - uint64(before)
			if err := putOrDelete(bucket, key, value); err != nil {
				return err
			}
		}
	}
	if f == Format1 {
		return nil
	}
	return tx.Bucket(metaBucket).Put(sumKey, binary.BigEndian.AppendUint64(nil, sum))
}

// value returns the bytes to store for a record's JSON, or nil if the record is to be deleted.
func (f Format) value(kind, id string, data []byte) []byte {
	if f == Format1 || data == nil {
		return data
	}
	value := make([]byte, 0, checksumSize+len(data))
	value = binary.BigEndian.AppendUint32(value, checksum([]byte(kind), []byte(id), data))
	return append(value, data...)
}

func putOrDelete(bucket *bbolt.Bucket, key, value []byte) error {
	if value == nil {
		return bucket.Delete(key)
	}
	return bucket.Put(key, value)
}
