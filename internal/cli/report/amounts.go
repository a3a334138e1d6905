package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// none fills a cell that has no value.
const none = "-"

// formatAmount writes an amount as people do: 8, 0.5, 256Gi or 64G. A large amount that is
// no short multiple of a unit is rounded, and then begins with a tilde.
func formatAmount(amount float64) string {
	const smallestWithUnit, tooLong = 1e6, 100_000
	if amount < smallestWithUnit {
		return strconv.FormatFloat(math.Round(amount*1000)/1000, 'f', -1, 64)
	}
	exact, rounded := "", fmt.Sprintf("~%.1fKi", amount/1024)
	try := func(unit float64, suffix string) {
		count := amount / unit
		text := strconv.FormatFloat(count, 'f', -1, 64) + suffix
		if count >= 1 && count < tooLong && math.Mod(amount, unit/2) == 0 && (exact == "" || len(text) <= len(exact)) {
			exact = text
		}
	}
	try(1024, "Ki")
	for i, prefix := range []string{"M", "G", "T", "P", "E"} {
		binary := math.Pow(1024, float64(i+2))
		try(math.Pow(1000, float64(i+2)), prefix)
		try(binary, prefix+"i")
		if amount >= binary {
			rounded = fmt.Sprintf("~%.1f%si", amount/binary, prefix)
		}
	}
	return cmp.Or(exact, rounded)
}

// formatPairs writes the entries of a map as KEY=VALUE, sorted by key.
func formatPairs[V any](entries map[string]V, format func(V) string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		pairs = append(pairs, key+"="+format(entries[key]))
	}
	return cmp.Or(strings.Join(pairs, ","), none)
}

func formatLabels(labels map[string]string) string {
	return formatPairs(labels, func(value string) string { return value })
}

// formatSpan writes a length of time in at most two units, such as 45s, 3m20s or 2d4h.
func formatSpan(span time.Duration) string {
	seconds := int64(max(span, 0).Round(time.Second).Seconds())
	both := func(large int64, largeUnit string, small int64, smallUnit string) string {
		if small == 0 {
			return fmt.Sprintf("%d%s", large, largeUnit)
		}
		return fmt.Sprintf("%d%s%d%s", large, largeUnit, small, smallUnit)
	}
	switch minutes, hours := seconds/60, seconds/3600; {
	case hours >= 24:
		return both(hours/24, "d", hours%24, "h")
	case hours > 0:
		return both(hours, "h", minutes%60, "m")
	case minutes > 0:
		return both(minutes, "m", seconds%60, "s")
	}
	return fmt.Sprintf("%ds", seconds)
}

// fromNow writes a time as "in 2h" or as "5m ago".
func fromNow(t time.Time) string {
	if t.IsZero() {
		return none
	}
	if left := time.Until(t); left > 0 {
		return "in " + formatSpan(left)
	}
	return formatSpan(time.Since(t)) + " ago"
}
