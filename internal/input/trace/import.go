package trace

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/berth-scheduler/berth/internal/input"
)

// A Part says which of Berth's two files an import prints.
type Part string

// The parts.
const (
	Candidates Part = "candidates"
	Requests   Part = "requests"
)

// maxImportSize is the limit on a file to import, in bytes of UTF-8.
const maxImportSize = 256 << 20

// readText reads a whole file to import. Its lines then end in LF or CRLF.
func readText(r io.Reader) ([]byte, error) {
	const gzipMagic = "\x1f\x8b"
	text, err := io.ReadAll(io.LimitReader(input.AsText(r), maxImportSize+1))
	switch {
	case err != nil:
		return nil, err
	case bytes.HasPrefix(text, []byte(gzipMagic)):
		return nil, input.AtLine(1, errors.New("the file is compressed with gzip; unpack it first, for example with gunzip"))
	case len(text) > maxImportSize:
		return nil, input.AtLine(1, fmt.Errorf("the file is over the limit of %d MiB", maxImportSize>>20))
	case !bytes.Contains(text, []byte("\n")): // as Excel saves "CSV (Macintosh)"
		return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), nil
	}
	return text, nil
}
