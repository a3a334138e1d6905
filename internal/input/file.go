// Package input reads what users write: files of candidates and requests, the
// same as the bodies of HTTP requests, and the configuration.
package input

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/berth-scheduler/berth"
)

// MaxRecordSize is the limit on one candidate or request, in bytes.
const MaxRecordSize = 16 << 20

// Stdin is the path that stands for standard input.
const Stdin = "-"

// AsText heeds a byte-order mark, and otherwise leaves the bytes as they are.
func AsText(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// Config reads a TOML file, as [berth.ParseConfig] does.
func Config(path string) (berth.Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return berth.Config{}, fmt.Errorf("%w; name the configuration with -c FILE", err)
	}
	defer file.Close()
	return berth.ParseConfig(AsText(file), path)
}

// Text reads a small file.
func Text(path string, limit int) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(AsText(file), int64(limit)+1))
	if len(text) > limit {
		return "", fmt.Errorf("%s is over the limit of %d bytes", path, limit)
	}
	return string(text), err
}

// File reads a file, or stdin for [Stdin], with a function such as [Candidates].
func File[T any](path string, stdin io.Reader, read func(io.Reader) (T, error)) (none T, _ error) {
	name, r := "standard input", stdin
	if path != Stdin {
		file, err := os.Open(path)
		if err != nil {
			return none, err
		}
		defer file.Close()
		name, r = path, file
	}
	records, err := read(r)
	if at, ok := errors.AsType[*lineError](err); ok {
		return none, fmt.Errorf("%s:%d: %w", name, at.line, at.err)
	}
	return records, err
}

// AtLine gives an error its line, to which [File] adds the file's name.
func AtLine(line int, err error) error { return &lineError{line, err} }

type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }
func (e *lineError) Unwrap() error { return e.err }

// readAll reads JSON Lines, or one JSON array, of records with distinct ids.
func readAll[T any](r io.Reader, parse func([]byte) (T, error), id func(*T) string) ([]T, error) {
	text := &tracker{r: AsText(r), line: 1}
	decoder := jsontext.NewDecoder(text)
	array := decoder.PeekKind() == '['
	if array {
		_, _ = decoder.ReadToken() // it has been peeked at
	}
	var records []T
	lines := map[string]int{}
	for !array || decoder.PeekKind() != ']' {
		value, err := decoder.ReadValue()
		if errors.Is(err, io.EOF) && !array {
			return records, nil
		}
		if err != nil {
			return nil, text.locate(err)
		}
		line := text.advance(decoder.InputOffset() - int64(len(value)))
		text.advance(decoder.InputOffset())
		record, err := parse(value)
		if err != nil {
			return nil, &lineError{line + linesBefore(value, err), err}
		}
		if first, repeated := lines[id(&record)]; repeated {
			return nil, &lineError{line, fmt.Errorf("the id %.100q is already on line %d; give each its own", id(&record), first)}
		}
		lines[id(&record)], records = line, append(records, record)
	}
	_, _ = decoder.ReadToken()
	text.advance(decoder.InputOffset())
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, &lineError{text.nextLine(), errors.Join(text.failure, errors.New("more follows the array; want one array, or an object on each line"))}
	}
	return records, nil
}

// A tracker knows the line of what a decoder has read, and stops the decoder
// before it buffers more than a record may have.
type tracker struct {
	r       io.Reader
	pending bytes.Buffer // read, and not yet passed
	offset  int64        // of pending's first byte
	line    int
	failure error
}

func (t *tracker) Read(p []byte) (int, error) {
	room := MaxRecordSize + 1 - t.pending.Len()
	if room <= 0 {
		t.failure = fmt.Errorf("the record is over the limit of %d MiB", MaxRecordSize>>20)
		return 0, t.failure
	}
	n, err := t.r.Read(p[:min(len(p), room)])
	t.pending.Write(p[:n])
	if err != nil && !errors.Is(err, io.EOF) {
		t.failure = err
	}
	return n, err
}

// advance passes all before an offset, and returns that offset's line.
func (t *tracker) advance(offset int64) int {
	passed := t.pending.Next(int(max(offset-t.offset, 0)))
	t.offset += int64(len(passed))
	t.line += bytes.Count(passed, []byte("\n"))
	return t.line
}

// nextLine is the line on which the next record starts.
func (t *tracker) nextLine() int {
	rest := bytes.TrimLeft(t.pending.Bytes(), ", \t\r\n")
	if len(rest) == 0 {
		return t.line
	}
	return t.advance(t.offset + int64(t.pending.Len()-len(rest)))
}

func (t *tracker) locate(err error) error {
	start := t.nextLine()
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if t.failure != nil || !ok {
		return &lineError{start, cmp.Or(t.failure, err)}
	}
	nul := bytes.IndexByte(t.pending.Bytes(), 0) >= 0
	err = describeSyntax(syntax, nul)
	if line := t.advance(syntax.ByteOffset); line != start && !errors.Is(syntax.Err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("the record that starts here breaks on line %d: %w", line, err)
	}
	return &lineError{start, err}
}
