package input

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// A Stream reads JSON that another program wrote, a piece at a time, so that a file need not
// fit in memory. Only a single value is limited, to [MaxRecordSize]. Errors have a line number.
type Stream struct {
	text    *lineTracker
	decoder *jsontext.Decoder
}

// NewStream reads r through [AsText].
func NewStream(r io.Reader) *Stream {
	text := &lineTracker{r: AsText(r), line: 1}
	return &Stream{text, jsontext.NewDecoder(text)}
}

// More reports whether anything but white space is left, be it JSON or not.
func (s *Stream) More() (bool, error) {
	s.Peek()
	return len(bytes.TrimSpace(s.text.pending.Bytes())) > 0, s.text.readErr
}

// Peek returns the kind of the next token, or 0 if reading it will fail.
func (s *Stream) Peek() jsontext.Kind { return s.decoder.PeekKind() }

// Line returns the line on which the next token starts.
func (s *Stream) Line() int {
	s.Peek()
	return s.text.nextLine()
}

// Token reads a bracket, a brace or a key, and returns its text.
func (s *Stream) Token() (string, error) {
	token, err := s.decoder.ReadToken()
	if err != nil {
		return "", s.describe(err)
	}
	s.text.advance(s.decoder.InputOffset())
	return token.String(), nil
}

// Value reads a whole value. It is valid until the next call of any method.
func (s *Stream) Value() (jsontext.Value, error) {
	value, err := s.decoder.ReadValue()
	if err != nil {
		return nil, s.describe(err)
	}
	s.text.advance(s.decoder.InputOffset())
	return value, nil
}

func (s *Stream) describe(err error) error {
	if s.text.readErr != nil || !errors.Is(err, io.ErrUnexpectedEOF) {
		return s.text.errorAtLine(err)
	}
	// Nobody typed this JSON, so the usual advice to close its braces would hide what was lost.
	last := s.text.advance(s.text.offset + int64(len(bytes.TrimRight(s.text.pending.Bytes(), " \t\r\n"))))
	return AtLine(last, errors.New("the JSON ends too early, so the file was cut short; save it again"))
}
