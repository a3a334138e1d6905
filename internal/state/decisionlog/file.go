package decisionlog

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
)

// mendAfter keeps a disk that is failing, or too slow, from being given the whole state again and again.
const mendAfter = 5 * time.Second

// pageSize is how much of the state is read at a time, so that no decision waits for all of it.
// A change meanwhile may then be in it and also follow it, which a reader allows for.
const pageSize = 4096

// A file is the log on disk. At its cap it becomes PATH.1, and a new one begins.
type file struct {
	path      string
	maxSize   int64
	logger    hclog.Logger
	scheduler *berth.Scheduler
	lost      *atomic.Int64

	// held is the reservations as of the last record, which the scheduler is ahead of.
	held    map[string]record
	out     *os.File // nil after a failure
	size    int64
	now     time.Time // of the last record
	untold  int       // records lost since the last gap was written
	stale   bool      // a gap has not yet been followed by the whole state
	mended  time.Time
	failing bool
}

var errTooSmall = errors.New("want a decision_log_size of at least twice that")

// catchUp begins anew from the scheduler's own state.
func (f *file) catchUp() error {
	f.mended, f.held = time.Now(), map[string]record{}
	for page := f.scheduler.Reservations("", berth.Page{Limit: pageSize}); len(page) > 0; page = f.scheduler.Reservations("", berth.Page{After: page[len(page)-1].Request.ID, Limit: pageSize}) {
		for _, r := range page {
			f.held[r.Request.ID] = record{Request: &r.Request, Placements: r.Placements}
		}
	}
	f.stale = false
	return f.begin(false)
}

// begin opens the file, or the next one, and writes the whole state, unless the file is another's.
func (f *file) begin(full bool) error {
	state := f.state()
	err := errors.Join(f.close(), f.open())
	if err == nil && 2*int64(len(state)) > f.maxSize {
		err, f.mended = fmt.Errorf("the candidates and reservations alone take %d bytes; %w", len(state), errTooSmall), time.Now().Add(time.Minute)
	}
	if err == nil && (full || f.size+int64(len(state)) >= f.maxSize) {
		err = f.rotate()
	}
	if err != nil {
		return errors.Join(err, f.close())
	}
	if f.size > 0 { // the last line may have been cut short
		state = append([]byte("\n"), state...)
	}
	return f.append(state)
}

func (f *file) open() (err error) {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	if f.out, err = os.OpenFile(f.path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return err
	}
	info, err := f.out.Stat()
	if err != nil {
		return err
	}
	if f.size = info.Size(); !info.Mode().IsRegular() || f.size > 0 && !Is(bufio.NewReader(f.out)) {
		return fmt.Errorf("%s is not a decision log; name another file", f.path)
	}
	return nil
}

func (f *file) rotate() error {
	if err := errors.Join(f.close(), os.Rename(f.path, f.path+".1")); err != nil {
		return err
	}
	return f.open()
}

func (f *file) close() (err error) {
	if f.out != nil {
		err, f.out = f.out.Close(), nil
	}
	return err
}

func (f *file) append(lines []byte) error {
	n, err := f.out.Write(lines)
	if f.size += int64(n); err != nil {
		return errors.Join(err, f.close())
	}
	return nil
}

func (f *file) state() []byte {
	var lines bytes.Buffer
	encode(&lines, record{Event: kindStart, Time: f.now, Version: version})
	for page := f.scheduler.Candidates(berth.Page{Limit: pageSize}); len(page) > 0; page = f.scheduler.Candidates(berth.Page{After: page[len(page)-1].ID, Limit: pageSize}) {
		for _, c := range page {
			encode(&lines, record{Event: kindCandidate, Time: f.now, Candidate: &c.Candidate})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(f.held)) {
		encode(&lines, record{Event: kindHeld, Time: f.now, Request: f.held[id].Request, Placements: f.held[id].Placements})
	}
	encode(&lines, record{Event: kindReady, Time: f.now})
	return lines.Bytes()
}

func encode(lines *bytes.Buffer, r record) {
	encoder := json.NewEncoder(lines)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(r) // the engine has checked all that is in it
}

// write appends records, and a gap for those that were dropped after them.
func (f *file) write(records []record, dropped int) {
	var err error
	if f.out == nil && time.Since(f.mended) >= mendAfter {
		err = f.catchUp()
	}
	for len(records) > 0 && f.out != nil && err == nil {
		records, err = f.fill(records)
	}
	f.lose(len(records) + dropped)
	if f.untold > 0 && f.out != nil && err == nil {
		gap := record{Event: kindGap, Time: f.now, Lost: f.untold}
		if _, err = f.fill([]record{gap}); err == nil {
			f.untold, f.stale = 0, true
		}
	}
	if f.stale && f.out != nil && err == nil && time.Since(f.mended) >= mendAfter {
		err = f.catchUp()
	}
	f.report(err)
}

func (f *file) report(err error) {
	if err != nil && !f.failing {
		f.logger.Error("the decision log cannot be written; decisions go on, and it will have a gap", "error", err)
	}
	f.failing = err != nil || f.out == nil
}

func (f *file) follow(r record) {
	switch f.now = r.Time; r.Event {
	case kindPlaced:
		f.held[r.Request.ID] = r
	case kindRelease:
		delete(f.held, r.ID)
	}
}

func (f *file) lose(records int) {
	f.untold += records
	f.lost.Add(int64(records))
}

// fill writes as many records as the file has room for, and begins the next file if some remain.
func (f *file) fill(records []record) (rest []record, err error) {
	var lines bytes.Buffer
	taken := 0
	for ; taken < len(records); taken++ {
		before := lines.Len()
		encode(&lines, records[taken])
		if length := int64(lines.Len() - before); length > min(f.maxSize/2, maxLineSize) {
			lines.Truncate(before)
			f.lose(1)
		} else if f.size+int64(lines.Len()) > f.maxSize {
			lines.Truncate(before)
			break
		}
		f.follow(records[taken])
	}
	if err := f.append(lines.Bytes()); err != nil {
		return records, err
	}
	if taken == len(records) {
		return nil, nil
	}
	return records[taken:], f.begin(true)
}
