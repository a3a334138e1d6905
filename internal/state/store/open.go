package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/hashicorp/go-hclog"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/berth-scheduler/berth/internal/state/store/boltpages"
)

// FileName is the file that holds the state, in the store's folder.
const FileName = "berth.db"

const (
	// lockName is the file that is locked to keep other daemons out of the folder. Locking the
	// state file would not be enough, because that lock is lost when the file is replaced.
	lockName = "berth.lock"
	// format1Suffix is added to the name of the copy of the old file that an upgrade keeps.
	format1Suffix = ".v1"
)

// Open opens or makes the store in a folder, and keeps other processes out of it.
// It upgrades a file of format 1. A file that it refuses is left as it was.
func Open(dir string, logger hclog.Logger) (_ Store, err error) {
	s := &boltStore{path: filepath.Join(dir, FileName), lock: flock.New(filepath.Join(dir, lockName))}
	defer func() {
		if errors.Is(err, bolterrors.ErrTimeout) {
			err = fmt.Errorf("%s is in use by another daemon; stop that one, or set another state_dir", dir)
		} else if err != nil {
			err = fmt.Errorf("%s: %w", s.path, err)
		}
		if err != nil {
			err = errors.Join(err, s.lock.Close())
		}
	}()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, bolterrors.ErrTimeout
	}
	if err := prepare(s.path, logger.With("file", s.path)); err != nil {
		return nil, err
	}
	if s.db, err = openForWriting(s.path); err != nil {
		return nil, err
	}
	return s, nil
}

// IsDaemonsFile reports whether a path is that of the state file in a folder that a daemon has used.
func IsDaemonsFile(path string) bool {
	_, err := os.Stat(filepath.Join(filepath.Dir(path), lockName))
	return err == nil && filepath.Base(path) == FileName
}

func openForWriting(path string) (*bbolt.DB, error) {
	// The list of free pages is rebuilt on opening, which saves each commit a write.
	return bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Millisecond, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType})
}

// prepare makes sure that path is a valid file of format 2. It creates, checks or upgrades the
// file as needed.
func prepare(path string, logger hclog.Logger) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if err := replaceWithRecords(path, NewRecords()); err != nil {
			return err
		}
		logger.Info("there was no state file; starting with no state")
		return syncFolder(filepath.Dir(filepath.Dir(path)))
	case err != nil:
		return err
	case info.Size() == 0:
		return errors.New("the file is empty, so any state that it held is gone; restore it from a backup, or delete it to start with no state")
	}

	return inspect(path, info.Size(), func(tx *bbolt.Tx, found boltpages.Findings) error {
		if found.Unused {
			logger.Warn("the state file was never written to, as after a first start on a full disk; starting with no state")
			return replaceWithRecords(path, NewRecords())
		}
		if found.HeaderLost {
			logger.Warn("one of the state file's two headers is damaged, so the last commit may be gone; compare the reservations with the work that is running")
		}
		return bringUpToDate(tx, found, logger)
	})
}

// inspect checks the pages of a file, and then calls a function that may read it. The transaction is nil if the file is unused.
func inspect(path string, size int64, read func(*bbolt.Tx, boltpages.Findings) error) error {
	// A read-only open reads only the headers, so it is safe before the pages are checked. It
	// also locks the file. That keeps out an older Berth, which knows only format 1 and
	// ignores the folder's lock.
	db, openErr := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Millisecond})
	if errors.Is(openErr, bolterrors.ErrTimeout) {
		return openErr
	} else if openErr == nil {
		defer db.Close()
	}
	found, err := checkPages(path, size)
	switch {
	case err != nil:
		return err
	case found.Unused:
		return read(nil, found)
	case openErr != nil:
		return openErr
	}
	return db.View(func(tx *bbolt.Tx) error { return read(tx, found) })
}

func checkPages(path string, size int64) (boltpages.Findings, error) {
	file, err := os.Open(path)
	if err != nil {
		return boltpages.Findings{}, err
	}
	defer file.Close()
	found, err := boltpages.Check(file, size)
	if damage, ok := errors.AsType[boltpages.Damage](err); ok {
		return found, damagedError("%v", damage)
	}
	return found, err
}

// bringUpToDate checks the records. It rewrites the file if that is of format 1 or has a list
// of free pages.
func bringUpToDate(tx *bbolt.Tx, found boltpages.Findings, logger hclog.Logger) error {
	format, err := formatOf(tx)
	if err != nil {
		return err
	}
	// Berth stores no list of free pages, but other programs, such as bbolt compact, do. That
	// list is not checked, and a wrong one would let a write overwrite live pages. So such a
	// file is rewritten.
	if format == Format2 && !found.HasFreeList {
		return format.verify(tx)
	}
	records, err := format.read(tx)
	if err != nil {
		return err
	}
	path := tx.DB().Path()
	if format == Format2 {
		return replaceWithRecords(path, records)
	}
	kept := path + format1Suffix
	err = replaceFile(kept, func(tempPath string) error { return copyFile(path, tempPath) })
	if err == nil {
		err = replaceWithRecords(path, records)
	}
	if err != nil {
		return fmt.Errorf("upgrading it from format 1, which needs room for two copies: %w", err)
	}
	logger.Info("upgraded the state file to format 2; format 1 has no checksums, so its values were taken on trust", "old_file", kept)
	return nil
}

// replaceWithRecords atomically replaces the file at path with a new one that holds the
// records.
func replaceWithRecords(path string, records Records) error {
	return replaceFile(path, func(tempPath string) error { return createFile(tempPath, Format2, records) })
}

// createFile writes a new file of the given format that holds the records.
func createFile(path string, format Format, records Records) error {
	db, err := openForWriting(path)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		if err := format.writeVersion(tx); err != nil {
			return err
		}
		return format.write(tx, records)
	})
	if err == nil {
		// bbolt writes its two headers in turn. After a second, empty commit both point to the
		// records, so the file survives damage to either one.
		err = db.Update(func(*bbolt.Tx) error { return nil })
	}
	return errors.Join(err, db.Close())
}
