package trace

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/berth-scheduler/berth/internal/input"
)

// separatorHint begins a line, such as "sep=;", that some programs put above the header for Excel.
const separatorHint = "sep="

// A csvTable reads a CSV file row by row, and looks up the current row's cells by column name.
// The lookups return no error. They record the first one in firstErr instead.
type csvTable struct {
	rows        *csv.Reader
	header, row []string
	firstErr    error
}

func newCSV(r io.Reader) (*csvTable, error) {
	text, err := readText(r)
	if err != nil {
		return nil, err
	}
	t := &csvTable{rows: csv.NewReader(bytes.NewReader(text))}
	t.rows.Comma, t.rows.FieldsPerRecord = separatorOf(text), -1
	err = t.next()
	if err == nil && t.row[0] == separatorHint {
		err = t.next()
	}
	if errors.Is(err, io.EOF) {
		return nil, input.AtLine(1, errors.New("it is empty; want a CSV file with a header"))
	} else if err != nil {
		return nil, err
	}
	for _, name := range t.row {
		t.header = append(t.header, strings.ToLower(name))
	}
	return t, nil
}

// separatorOf guesses the separator: whichever of comma, semicolon and tab is most common in
// the first line that contains a letter. Spreadsheets write semicolons where the comma is the
// decimal mark, and tabs when saving as "Unicode text".
func separatorOf(text []byte) rune {
	for line := range bytes.Lines(text) {
		if bytes.ContainsFunc(line, unicode.IsLetter) {
			count := func(separator rune) int { return bytes.Count(line, []byte{byte(separator)}) }
			return slices.MaxFunc([]rune{',', ';', '\t'}, func(a, b rune) int { return count(a) - count(b) })
		}
	}
	return ','
}

// next reads the next row and trims its cells. It skips blank rows, which spreadsheets often
// leave.
func (t *csvTable) next() (err error) {
	t.row = nil
	for strings.Join(t.row, "") == "" {
		t.row, err = t.rows.Read()
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			return input.AtLine(syntax.StartLine, syntax.Err)
		} else if err != nil {
			return err
		}
		for i, cell := range t.row {
			t.row[i] = strings.TrimSpace(cell)
			if !utf8.ValidString(cell) || strings.ContainsRune(cell, 0) {
				return input.AtLine(t.line(), errors.New("found bytes that are not UTF-8 text; save the file as UTF-8"))
			}
		}
	}
	return nil
}

func (t *csvTable) line() int {
	line, _ := t.rows.FieldPos(0)
	return line
}

func (t *csvTable) has(column string) bool { return slices.Contains(t.header, column) }

func (t *csvTable) text(column string) string {
	i := slices.Index(t.header, column)
	if i < 0 || slices.Contains(t.header[i+1:], column) {
		t.firstErr = cmp.Or(t.firstErr, fmt.Errorf("the header must have the column %s, once", column))
		return ""
	}
	return t.row[i]
}

// count reads a cell as a whole number. It also accepts "12.0" and "12,0", because data frame
// libraries write integers that way in a column that has blanks. It refuses "12.000" and
// "12,000", which could mean twelve or twelve thousand.
func (t *csvTable) count(column string) int64 {
	text := t.text(column)
	number := strings.Replace(text, ",", ".", 1)
	value, err := strconv.ParseFloat(number, 64)
	if err != nil || value < 0 || value > math.MaxInt32 || value != math.Trunc(value) || strings.HasSuffix(number, ".000") {
		t.firstErr = cmp.Or(t.firstErr, fmt.Errorf("%s is %.40q; want a whole number from 0 to %d, without separators", column, text, math.MaxInt32))
		return 0
	}
	return int64(value)
}

// convert calls line for each row, and returns the results as JSON Lines. It stops at the
// first error.
func (t *csvTable) convert(idColumn string, line func() ([]byte, error)) (out []byte, err error) {
	seen := map[string]int{}
	for err = t.next(); err == nil; err = t.next() {
		if len(t.row) != len(t.header) {
			return nil, input.AtLine(t.line(), fmt.Errorf("the row has %d cells, and the header %d", len(t.row), len(t.header)))
		}
		converted, err := line()
		id := t.text(idColumn)
		if first := seen[id]; first > 0 {
			err = fmt.Errorf("the %s %.100q is already on line %d", idColumn, id, first)
		} else if strings.EqualFold(id, "total") {
			err = errors.New("this is a row of totals; remove it")
		}
		if err := cmp.Or(t.firstErr, err); err != nil {
			return nil, input.AtLine(t.line(), err)
		}
		seen[id], out = t.line(), append(append(out, converted...), '\n')
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	if out == nil {
		return nil, input.AtLine(1, errors.New("it has a header and no rows"))
	}
	return out, nil
}
