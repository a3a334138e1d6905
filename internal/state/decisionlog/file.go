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
	"github.com/berth-scheduler/berth/engine"
)

// catchUpEvery keeps a disk that is failing, or too slow, from being given the whole state again and again.
const catchUpEvery = 5 * time.Second

// A file is the log on disk. When it is full, it is renamed to PATH.1 and a new one begins.
type file struct {
	path      string
	maxSize   int64
	logger    hclog.Logger
	scheduler *berth.Scheduler
	lost      *atomic.Int64

	// state is as of the last record, so that the next file can begin where this one ends. The scheduler is further on.
	state      *engine.Snapshot
	out        *os.File // nil after a failure
	size       int64
	now        time.Time // of the last record
	unreported int       // records lost since the last gap was written
	stale      bool      // a gap has not yet been followed by the whole state
	caughtUp   time.Time
	failing    bool
}

var errTooSmall = errors.New("want a decision_log_size of at least twice that")

// catchUp begins anew from the scheduler's own state. Events that the state
// already includes may still be written after it, which a reader allows for.
func (f *file) catchUp() error {
	f.caughtUp, f.state, f.stale = time.Now(), f.scheduler.Snapshot(), false
	return f.begin(false)
}

// begin opens the file, or the next one if this one is full, and writes the whole state.
// It leaves alone a file that is not a decision log.
func (f *file) begin(full bool) error {
	state := f.encodeState()
	err := errors.Join(f.close(), f.open())
	if err == nil && 2*int64(len(state)) > f.maxSize {
		err, f.caughtUp = fmt.Errorf("the candidates and reservations alone take %d bytes; %w", len(state), errTooSmall), time.Now().Add(time.Minute)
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
	f.size = info.Size()
	if !info.Mode().IsRegular() || f.size > 0 && !Is(bufio.NewReader(f.out)) {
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
	f.size += int64(n)
	if err != nil {
		return errors.Join(err, f.close())
	}
	return nil
}

func (f *file) encodeState() []byte {
	var lines bytes.Buffer
	encode(&lines, record{Event: kindStart, Time: f.now, Version: version})
	for _, id := range slices.Sorted(maps.Keys(f.state.Candidates)) {
		encode(&lines, record{Event: kindCandidate, Time: f.now, Candidate: new(f.state.Candidates[id])})
	}
	for _, id := range slices.Sorted(maps.Keys(f.state.Reservations)) {
		r := f.state.Reservations[id]
		encode(&lines, record{Event: kindHeld, Time: f.now, Request: &r.Request, Placements: r.Placements})
	}
	encode(&lines, record{Event: kindReady, Time: f.now})
	return lines.Bytes()
}

func encode(lines *bytes.Buffer, r record) {
	encoder := json.NewEncoder(lines)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(r) // the engine has checked all that is in it
}

// write appends the records of events, and a gap for those that were missed after them.
func (f *file) write(events []engine.Event, missed int) {
	var err error
	if f.out == nil && time.Since(f.caughtUp) >= catchUpEvery {
		err = f.catchUp()
	}
	for len(events) > 0 && f.out != nil && err == nil {
		events, err = f.fill(events)
	}
	f.lose(len(events) + missed)
	if f.unreported > 0 && f.out != nil && err == nil {
		err = f.writeGap()
	}
	if f.stale && f.out != nil && err == nil && time.Since(f.caughtUp) >= catchUpEvery {
		err = f.catchUp()
	}
	f.report(err)
}

func (f *file) writeGap() error {
	var line bytes.Buffer
	encode(&line, record{Event: kindGap, Time: f.now, Lost: f.unreported})
	if f.size+int64(line.Len()) > f.maxSize {
		if err := f.begin(true); err != nil {
			return err
		}
	}
	if err := f.append(line.Bytes()); err != nil {
		return err
	}
	f.unreported, f.stale = 0, true
	return nil
}

func (f *file) report(err error) {
	if err != nil && !f.failing {
		f.logger.Error("the decision log cannot be written; decisions go on, and it will have a gap", "error", err)
	}
	f.failing = err != nil || f.out == nil
}

func (f *file) lose(records int) {
	f.unreported += records
	f.lost.Add(int64(records))
}

// fill writes as many events as the file has room for, and begins the next file if some remain.
func (f *file) fill(events []engine.Event) (rest []engine.Event, err error) {
	var lines bytes.Buffer
	taken := 0
	for ; taken < len(events); taken++ {
		r := recordOf(&events[taken])
		r.Time = events[taken].Time
		if !r.Time.After(f.now) { // times never repeat or go back, so that they alone give the order
			r.Time = f.now.Add(time.Nanosecond)
		}
		before := lines.Len()
		encode(&lines, r)
		if length := int64(lines.Len() - before); length > min(f.maxSize/2, maxLineSize) {
			lines.Truncate(before)
			f.lose(1)
		} else if f.size+int64(lines.Len()) > f.maxSize {
			lines.Truncate(before)
			break
		}
		f.now = r.Time
		f.state.Apply(events[taken])
	}
	if err := f.append(lines.Bytes()); err != nil {
		return events, err
	}
	if taken == len(events) {
		return nil, nil
	}
	return events[taken:], f.begin(true)
}
