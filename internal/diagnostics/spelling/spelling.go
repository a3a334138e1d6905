// Package spelling suggests corrections for mistyped names, for use in error messages.
package spelling

import (
	"fmt"
	"slices"
	"strings"
)

// Suggest returns advice for an unknown name: "did you mean …?" if a known name is close to
// it, and otherwise the list of known names.
func Suggest(name string, known []string) string {
	if meant, ok := Nearest(name, known); ok {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	return "want one of " + strings.Join(slices.Sorted(slices.Values(known)), ", ")
}

// Nearest returns the known name that is closest to name, and whether it is close enough for
// name to be a typo of it.
func Nearest(name string, known []string) (meant string, near bool) {
	if len(known) == 0 {
		return "", false
	}
	lower := strings.ToLower(name[:min(len(name), 100)])
	meant = slices.MinFunc(known, func(a, b string) int { return editDistance(lower, a) - editDistance(lower, b) })
	return meant, editDistance(lower, meant) <= max(2, len(meant)/4)
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
