package store

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
	"go.etcd.io/bbolt"
)

// A boltStore is a [Store] in a bbolt file of format 2.
type boltStore struct {
	path string
	lock *flock.Flock

	mu sync.RWMutex // held for writing while db is replaced
	db *bbolt.DB
}

func (s *boltStore) view(read func(*bbolt.Tx) error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.db.View(read)
}

func (s *boltStore) Load() (all Records, err error) {
	err = s.view(func(tx *bbolt.Tx) error {
		all, err = Format2.read(tx)
		return err
	})
	return all, err
}

func (s *boltStore) Write(r Records) error {
	if err := s.reopenIfUnreadable(); err != nil {
		return err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	var id int
	err := s.db.Update(func(tx *bbolt.Tx) error {
		id = tx.ID()
		return Format2.write(tx, r)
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

// reopenIfUnreadable reopens the database if it refuses transactions. If bbolt once fails to
// map a grown file into memory, it refuses every transaction until it is reopened.
func (s *boltStore) reopenIfUnreadable() error {
	if s.view(func(*bbolt.Tx) error { return nil }) == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.db.Close() // the handle is unusable whether or not Close succeeds
	if _, err := os.Stat(s.path); err != nil {
		return err // opening would make an empty file
	}
	db, err := openForWriting(s.path)
	if err == nil {
		s.db = db
	}
	return err
}

// Backup verifies the checksums first, so that it fails instead of copying damaged records.
func (s *boltStore) Backup(w io.Writer, format Format) error {
	if format != Format2 {
		records, err := s.Load()
		if err != nil {
			return err
		}
		return WriteBackup(w, records, format, filepath.Dir(s.path))
	}
	return s.view(func(tx *bbolt.Tx) error {
		if err := Format2.verify(tx); err != nil {
			return err
		}
		_, err := tx.WriteTo(w)
		return err
	})
}

func (s *boltStore) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.db.Close(), s.lock.Close())
}
