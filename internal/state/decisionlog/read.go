package decisionlog

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/input/trace"
)

// maxLineSize has room for the largest request, and its placements.
const maxLineSize = 2 * input.MaxRecordSize

var eventKey = regexp.MustCompile(`^\s*\{[^{}]*"event"\s*:`)

// Is reports whether a text begins as a log does, and consumes none of it.
func Is(r *bufio.Reader) bool {
	head, _ := r.Peek(128) // a shorter text gives what it has
	return eventKey.Match(head)
}

// Read turns a log, or several joined in order, into a trace.
func Read(r io.Reader) (trace.Trace, error) {
	h := newHistory()
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLineSize)
	// A crash, or a write under way, cuts a line short; only the end or a start can follow that.
	var cut error
	number := 0
	for lines.Scan() {
		number++
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		rec, err := input.Decode[record](line)
		if cut != nil && rec.Event != kindStart {
			return trace.Trace{}, cut
		}
		cut = nil
		if err != nil && isCutShort(line) {
			cut = input.AtLine(number, err)
			h.noteGap(1)
			continue
		}
		if rec.Event == kindStart && rec.Version != version && (err == nil || rec.Version > version) {
			err = fmt.Errorf("the log has version %d, and this Berth reads version %d; use the one that wrote it, or a later one", rec.Version, version)
		}
		if err == nil {
			err = h.add(rec)
		}
		if err != nil {
			return trace.Trace{}, input.AtLine(number, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return trace.Trace{}, input.AtLine(number+1, fmt.Errorf("the line is over the limit of %d MiB", maxLineSize>>20))
	}
	return h.finish(), lines.Err()
}

func isCutShort(line []byte) bool {
	return errors.Is(json.NewDecoder(bytes.NewReader(line)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
}
