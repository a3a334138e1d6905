package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// FileName is the store's one file in its folder.
const FileName = "berth.db"

// The format: a bucket for each kind of record, with JSON by id, and the
// format's version in a bucket of its own. A change that an earlier Berth would
// misread takes a new version and a migration.
const formatVersion = "1"

var (
	metaBucket, versionKey = []byte("meta"), []byte("version")
	candidateBucket        = []byte("candidates")
	reservationBucket      = []byte("reservations")
	seedBucket             = []byte("seeds")
)

type bolt struct{ db *bbolt.DB }

// Open opens or makes the store in a folder, and keeps other processes out of it.
func Open(dir string) (_ Store, err error) {
	path := filepath.Join(dir, FileName)
	defer func() {
		if errors.Is(err, bolterrors.ErrTimeout) {
			err = fmt.Errorf("%s is in use by another daemon; stop that one, or set another state_dir", dir)
		} else if err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
	}()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// Opening for writing may itself write, so the version is checked first.
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		if err := inspect(path); err != nil {
			return nil, err
		}
	}
	// The list of free pages is rebuilt on opening, which saves each commit a write.
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Millisecond, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(db.Update(format), syncFolder(dir), syncFolder(filepath.Dir(dir))); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return bolt{db}, nil
}

// inspect reads every page, since bbolt panics on a damaged one.
func inspect(path string) (err error) {
	const advice = "the file is damaged or is not Berth's (%v); restore it from a backup"
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = fmt.Errorf(advice, "a page cannot be read")
		}
	}()
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Millisecond})
	if errors.Is(err, bolterrors.ErrTimeout) || errors.Is(err, os.ErrPermission) {
		return err
	} else if err != nil {
		return fmt.Errorf(advice, err)
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		meta := tx.Bucket(metaBucket)
		if meta != nil && string(meta.Get(versionKey)) != formatVersion {
			return fmt.Errorf("the state has format version %.20q, and this Berth reads version %s; run the newer Berth that wrote it", meta.Get(versionKey), formatVersion)
		}
		return tx.ForEach(func(_ []byte, b *bbolt.Bucket) error {
			if meta == nil {
				return fmt.Errorf(advice, "it has no format version")
			}
			return b.ForEach(func(_, _ []byte) error { return nil })
		})
	})
}

func format(tx *bbolt.Tx) error {
	for _, name := range [][]byte{metaBucket, candidateBucket, reservationBucket, seedBucket} {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put(versionKey, []byte(formatVersion))
}

// syncFolder makes a new file's name as durable as its content.
func syncFolder(dir string) error {
	folder, err := os.Open(dir)
	if errors.Is(err, os.ErrPermission) { // a folder above ours, which we did not make
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func (s bolt) Load() (Records, error) {
	all := NewRecords()
	return all, s.db.View(func(tx *bbolt.Tx) error {
		return errors.Join(load(tx, candidateBucket, all.Candidates), load(tx, reservationBucket, all.Reservations), load(tx, seedBucket, all.Seeds))
	})
}

func (s bolt) Read(which Records) (Records, error) {
	found := NewRecords()
	return found, s.db.View(func(tx *bbolt.Tx) error {
		return errors.Join(
			read(tx, candidateBucket, which.Candidates, found.Candidates),
			read(tx, reservationBucket, which.Reservations, found.Reservations),
			read(tx, seedBucket, which.Seeds, found.Seeds))
	})
}

func (s bolt) Write(r Records) error {
	var id int
	err := s.db.Update(func(tx *bbolt.Tx) error {
		id = tx.ID()
		return errors.Join(write(tx, candidateBucket, r.Candidates), write(tx, reservationBucket, r.Reservations), write(tx, seedBucket, r.Seeds))
	})
	if err == nil {
		return nil
	}
	// If only the last fsync failed, readers already see the transaction.
	return errors.Join(err, s.db.View(func(tx *bbolt.Tx) error {
		if tx.ID() == id {
			return ErrInDoubt
		}
		return nil
	}))
}

func (s bolt) Backup(w io.Writer) error {
	return s.db.View(func(tx *bbolt.Tx) error {
		_, err := tx.WriteTo(w)
		return err
	})
}

func (s bolt) Close() error { return s.db.Close() }

func load[T any](tx *bbolt.Tx, bucket []byte, into map[string]*T) error {
	return tx.Bucket(bucket).ForEach(func(id, data []byte) error { return decode(bucket, string(id), data, into) })
}

func read[T any](tx *bbolt.Tx, bucket []byte, which, into map[string]*T) error {
	for id := range which {
		into[id] = nil
		if data := tx.Bucket(bucket).Get([]byte(id)); data != nil {
			if err := decode(bucket, id, data, into); err != nil {
				return err
			}
		}
	}
	return nil
}

func decode[T any](bucket []byte, id string, data []byte, into map[string]*T) error {
	into[id] = new(T)
	if err := json.Unmarshal(data, into[id]); err != nil {
		return fmt.Errorf("the stored record %s/%.100q is damaged: %w", bucket, id, err)
	}
	return nil
}

func write[T any](tx *bbolt.Tx, bucket []byte, records map[string]*T) error {
	b := tx.Bucket(bucket)
	// bbolt splits a page only on commit, so keys out of order take quadratic time.
	for _, id := range slices.Sorted(maps.Keys(records)) {
		if err := put(b, []byte(id), records[id]); err != nil {
			return err
		}
	}
	return nil
}

func put[T any](b *bbolt.Bucket, id []byte, record *T) error {
	if record == nil {
		return b.Delete(id)
	}
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // a spec must not grow past its limit
	if err := encoder.Encode(record); err != nil {
		return err
	}
	return b.Put(id, data.Bytes())
}
