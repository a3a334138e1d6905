// Package report writes decisions and plugins for people to read.
package report

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

// Safe returns text that cannot break a table or drive a terminal.
func Safe(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) || r == unicode.ReplacementChar }) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}

// A table aligns rows of cells. Errors wait in its writer until it is flushed.
type table struct {
	*tabwriter.Writer
	indent string
}

func newTable(w io.Writer, indent string) table {
	return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0), indent}
}

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = Safe(cell)
	}
	fmt.Fprintln(t, t.indent+strings.Join(cells, "\t"))
}

func writeRows(w io.Writer, indent string, rows [][]string) error {
	t := newTable(w, indent)
	for _, row := range rows {
		t.row(row...)
	}
	return t.Flush()
}

// Plural counts things: "1 request", "2 requests".
func Plural(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprintf("%d %s", n, thing)
}
