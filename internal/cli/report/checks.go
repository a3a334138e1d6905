package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/berth-scheduler/berth/internal/authoring/conformance"
)

// Checks lists a plugin's checks, and then the stack of its first fault.
func Checks(w io.Writer, results []conformance.Result) error {
	t, stack := newTable(w, ""), ""
	for _, r := range results {
		t.row(string(r.Outcome), r.Check, r.Detail)
		if stack == "" {
			stack = r.Stack
		}
	}
	if err := t.Flush(); err != nil || stack == "" {
		return err
	}
	_, err := fmt.Fprintf(w, "\nThe stack of the first fault:\n%s\n", strings.TrimRight(stack, "\n"))
	return err
}
