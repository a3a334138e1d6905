package decisionlog

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
)

// mendAfter keeps a disk that is failing, or too slow, from being given the whole state again and again.
const mendAfter = 5 * time.Second

// A file is the log on disk. At its cap it becomes PATH.1, and a new one begins.
type file struct {
	path      string
	maxSize   int64
	logger    hclog.Logger
	scheduler *berth.Scheduler
	lost      *atomic.Int64

	out     *os.File // nil after a failure
	size    int64
	now     time.Time // of the last record
	untold  int       // records lost since the last gap was written
	stale   bool      // a gap has not yet been followed by the whole state
	mended  time.Time
	failing bool
}

// begin opens the file and writes the whole state, unless the file is another's.
func (f *file) begin() error {
	f.mended = time.Now()
	state := f.state()
	if 2*int64(len(state)) > f.maxSize {
		return fmt.Errorf("the candidates and reservations alone take %d bytes; want a decision_log_size of at least twice that", len(state))
	}
	err := errors.Join(f.close(), f.open())
	if err == nil && f.size+int64(len(state)) >= f.maxSize {
		err = f.rotate()
	}
	if err != nil {
		return errors.Join(err, f.close())
	}
	if f.size > 0 { // the last line may have been cut short
		state = append([]byte("\n"), state...)
	}
	f.stale = false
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

// state is read a page at a time, so that no decision waits for all of it. A change
// meanwhile may then be in it and also follow it, which a reader allows for.
func (f *file) state() []byte {
	const pageSize = 4096
	var lines bytes.Buffer
	encode(&lines, record{Event: kindStart, Time: f.now, Version: version})
	for page := f.scheduler.Candidates(berth.Page{Limit: pageSize}); len(page) > 0; page = f.scheduler.Candidates(berth.Page{After: page[len(page)-1].ID, Limit: pageSize}) {
		for _, c := range page {
			encode(&lines, record{Event: kindCandidate, Time: f.now, Candidate: &c.Candidate})
		}
	}
	for page := f.scheduler.Reservations("", berth.Page{Limit: pageSize}); len(page) > 0; page = f.scheduler.Reservations("", berth.Page{After: page[len(page)-1].Request.ID, Limit: pageSize}) {
		for _, r := range page {
			encode(&lines, record{Event: kindHeld, Time: f.now, Request: &r.Request, Placements: r.Placements})
		}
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
		err = f.begin()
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
		err = f.begin()
	}
	if err != nil && !f.failing {
		f.logger.Error("the decision log cannot be written; decisions go on, and it will have a gap", "error", err)
	}
	f.failing = err != nil || f.out == nil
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
		f.now = records[taken].Time
	}
	if err := f.append(lines.Bytes()); err != nil {
		return records, err
	}
	if taken == len(records) {
		return nil, nil
	}
	if err = f.rotate(); err == nil {
		err = f.begin()
	}
	if err != nil {
		err = errors.Join(err, f.close())
	}
	return records[taken:], err
}
