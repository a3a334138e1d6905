package store

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/state/store/boltpages"
	"github.com/berth-scheduler/berth/queue"
)

// ErrInUse means that a running daemon has a state file open.
var ErrInUse = errors.New("a running daemon has the file open")

// WriteBackup writes records as a state file. It builds that file in a folder first, which is the
// system's temporary folder if it is "". For format 1 it changes the records.
func WriteBackup(w io.Writer, records Records, format Format, folder string) error {
	if format == Format1 {
		// The first release has no queue. It would leave these as they are, and they would be wrong at the next upgrade.
		clear(records.Requests)
		clear(records.Counters)
		for _, r := range records.Reservations {
			dissolveRoles(r)
		}
	}
	dir, err := os.MkdirTemp(folder, "backup-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, FileName)
	if err := createFile(path, format, records); err != nil {
		return err
	}
	return copyFileTo(path, w)
}

// ReadFile checks a state file or a backup of any format, and returns its records. It never changes the file.
func ReadFile(path string) (records Records, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return records, err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
	}()
	if !info.Mode().IsRegular() || info.Size() == 0 {
		return records, errors.New("it is empty, or is not a plain file; want a berth.db or a backup of one")
	}
	err = inspect(path, info.Size(), func(tx *bbolt.Tx, found boltpages.Findings) error {
		if found.Unused || found.HeaderLost {
			return damagedError("one of its two headers is lost or was never written, so its last commit may be gone")
		}
		format, err := formatOf(tx)
		if err == nil {
			records, err = format.read(tx)
		}
		return err
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = ErrInUse
	} else if found, ok := errors.AsType[damage](err); ok {
		err = fmt.Errorf("the file is damaged or is not Berth's (%s); want a berth.db or a backup of one, not compressed, and not a snapshot of etcd", string(found))
	}
	return records, err
}

// Import fills a store that has no candidates, reservations or requests. It changes the records.
func Import(s Store, records Records) error {
	present, err := s.Load()
	if err != nil {
		return err
	}
	if len(present.Candidates)+len(present.Reservations)+len(present.Requests) > 0 {
		return fmt.Errorf("%w (%s)", ErrNotEmpty, present.Summary())
	}
	for id := range present.Seeds {
		if records.Seeds[id] == nil {
			records.Seeds[id] = nil // deletes it, so that its entry in the candidates file counts as new
		}
	}
	records.Counters[LastEvent] = new(max(records.LastEvent(), present.LastEvent()))
	return s.Write(records)
}

// ErrNotEmpty is the error of an import into a store that has state.
var ErrNotEmpty = errors.New("the store is not empty")

// Summary counts the records, for a message.
func (r Records) Summary() string {
	waiting := 0
	for _, request := range r.Requests {
		if request != nil && request.State == queue.StateWaiting {
			waiting++
		}
	}
	return fmt.Sprintf("candidates: %d, reservations: %d, waiting requests: %d", len(r.Candidates), len(r.Reservations), waiting)
}

// dissolveRoles rewrites a reservation for the first release, which knows no roles and would see no demand.
// Each member keeps its room, as an allocation whose choice is the name of its role.
func dissolveRoles(r *berth.Reservation) {
	for _, role := range r.Request.Roles {
		for i := range r.Placements {
			p := &r.Placements[i]
			if p.Role != role.Name {
				continue
			}
			claim := "role"
			for slices.Contains(slices.Collect(maps.Keys(p.Allocations)), claim) {
				claim += "'"
			}
			allocations := map[string]engine.Allocation{claim: {Choice: role.Name, Demand: role.Demand}}
			maps.Copy(allocations, p.Allocations)
			p.Allocations, p.Role = allocations, ""
		}
	}
	if len(r.Request.Roles) > 0 {
		r.Request.Count, r.Request.Roles = r.Request.Members(), nil
	}
}
