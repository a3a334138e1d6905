// Package input reads and validates what users write: candidates and requests, whether in
// files or in HTTP bodies, and the configuration file. Its errors say where the mistake is and
// what was expected.
package input

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/berth-scheduler/berth"
)

// MaxRecordSize is the limit on one candidate or request, in bytes.
const MaxRecordSize = 16 << 20

// Stdin is the path that stands for standard input.
const Stdin = "-"

// AsText converts text that starts with a byte-order mark, such as UTF-16, to UTF-8 without
// the mark. Other input passes through unchanged.
func AsText(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// Config reads a TOML file, as [berth.ParseConfig] does.
func Config(path string) (berth.Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return berth.Config{}, fmt.Errorf("%w; name the configuration with -c FILE, or start a project with berth init DIR", err)
	}
	defer file.Close()
	return berth.ParseConfig(AsText(file), path)
}

// Text reads a text file of at most limit bytes.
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

// File opens a file and parses it with read, which is a function such as [Candidates]. If the
// path is [Stdin], it reads stdin instead. It adds the file's name to an error that has a line
// number.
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

// AtLine attaches a line number to an error. [File] then adds the file's name.
func AtLine(line int, err error) error { return &lineError{line, err} }

type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }
func (e *lineError) Unwrap() error { return e.err }

// readAll reads JSON Lines, or one JSON array, of records with distinct ids.
func readAll[T any](r io.Reader, parse func([]byte) (T, error), id func(*T) string) ([]T, error) {
	var start opening
	records, err := readRecords(io.TeeReader(AsText(r), &start), parse, id)
	if err != nil && start.isKubernetes() {
		return nil, AtLine(1, errors.New("this is Kubernetes' JSON; convert it first, with berth trace import --format kubernetes --part candidates|requests FILE"))
	}
	return records, err
}

// An opening keeps the first bytes that are written to it. They tell what a file is even if
// its first record is too large to be read, as kubectl's list of a real cluster is.
type opening []byte

func (o *opening) Write(p []byte) (int, error) {
	const size = 256
	*o = append(*o, p[:min(len(p), size-len(*o))]...)
	return len(p), nil
}

// isKubernetes recognizes the first key as kubectl prints it, as the API server does, and as
// it is in an item of the API server's lists.
func (o *opening) isKubernetes() bool {
	return kubernetesOpening.Match(bytes.Join(bytes.Fields(*o), nil))
}

var kubernetesOpening = regexp.MustCompile(`^\[?\{("apiVersion":|"kind":"(List|(Node|Pod)(List)?)"|"metadata":\{"name":)`)

func readRecords[T any](utf8 io.Reader, parse func([]byte) (T, error), id func(*T) string) ([]T, error) {
	text := &lineTracker{r: utf8, line: 1}
	decoder := jsontext.NewDecoder(text)
	array := decoder.PeekKind() == '['
	if array {
		_, _ = decoder.ReadToken() // cannot fail: PeekKind has seen the bracket
	}
	all := collector[T]{parse: parse, id: id, lines: map[string]int{}}
	for !array || decoder.PeekKind() != ']' {
		value, err := decoder.ReadValue()
		if errors.Is(err, io.EOF) && !array {
			return all.finish()
		}
		if err != nil {
			_, earlier := all.finish()
			return nil, cmp.Or(earlier, text.errorAtLine(err))
		}
		line := text.advance(decoder.InputOffset() - int64(len(value)))
		text.advance(decoder.InputOffset())
		if err := all.add(value, line); err != nil {
			return nil, err
		}
	}
	records, err := all.finish()
	if err != nil {
		return nil, err
	}
	_, _ = decoder.ReadToken()
	text.advance(decoder.InputOffset())
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, &lineError{text.nextLine(), errors.Join(text.readErr, errors.New("more follows the array; want one array, or an object on each line"))}
	}
	return records, nil
}

// A lineTracker sits between the input and a JSON decoder, and turns the decoder's byte
// offsets into line numbers. It also fails the read when a record exceeds MaxRecordSize, so
// that the decoder never buffers more than that.
type lineTracker struct {
	r       io.Reader
	pending bytes.Buffer // bytes given to the decoder that advance has not yet counted
	offset  int64        // of pending's first byte
	line    int
	readErr error
}

func (t *lineTracker) Read(p []byte) (int, error) {
	room := MaxRecordSize + 1 - t.pending.Len()
	if room <= 0 {
		t.readErr = fmt.Errorf("the record is over the limit of %d MiB", MaxRecordSize>>20)
		return 0, t.readErr
	}
	n, err := t.r.Read(p[:min(len(p), room)])
	t.pending.Write(p[:n])
	if err != nil && !errors.Is(err, io.EOF) {
		t.readErr = err
	}
	return n, err
}

// advance counts the lines up to an offset, discards those bytes, and returns the offset's
// line number.
func (t *lineTracker) advance(offset int64) int {
	passed := t.pending.Next(int(max(offset-t.offset, 0)))
	t.offset += int64(len(passed))
	t.line += bytes.Count(passed, []byte("\n"))
	return t.line
}

// nextLine is the line on which the next record starts.
func (t *lineTracker) nextLine() int {
	rest := bytes.TrimLeft(t.pending.Bytes(), ", \t\r\n")
	if len(rest) == 0 {
		return t.line
	}
	return t.advance(t.offset + int64(t.pending.Len()-len(rest)))
}

func (t *lineTracker) errorAtLine(err error) error {
	start := t.nextLine()
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if t.readErr != nil || !ok {
		return &lineError{start, cmp.Or(t.readErr, err)}
	}
	nul := bytes.IndexByte(t.pending.Bytes(), 0) >= 0
	err = describeSyntaxError(syntax, nul)
	line := t.advance(syntax.ByteOffset)
	if line != start && !errors.Is(syntax.Err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("the record that starts here breaks on line %d: %w", line, err)
	}
	return &lineError{start, err}
}
