// Package report formats the command line's results for people to read: decisions, plugins,
// conformance checks, simulations and the answers of a daemon. It writes text for a terminal,
// and for a simulation also an HTML page.
package report

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

// Safe quotes text that has control characters or invalid UTF-8, so that it cannot break a
// table's layout or send commands to a terminal. Other text is returned unchanged.
func Safe(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) || r == unicode.ReplacementChar }) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}

// A table prints rows in aligned columns. Check the error of Flush, as row returns none.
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

// Plural formats a count with its noun: "1 request", "2 requests".
func Plural(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprintf("%d %s", n, thing)
}
