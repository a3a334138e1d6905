// Package maxscore is a picker that puts one member on the highest total. Exact
// ties are broken uniformly at random, among fallbacks too. A total of 0 can win.
//
//	config = { fallbacks = 2 }   # the next best, in order; default 0
package maxscore

import (
	"math/rand/v2"

	"github.com/berth-scheduler/berth/plugins-wasm/internal/draw"
	"github.com/berth-scheduler/berth/sdk"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin { return draw.Define("max-score", "Picks the highest total", highest) }

func highest(totals []float64, r *rand.Rand) int {
	const run = 8 // most runs hold nothing as good as the best so far, and a turn of a loop is dear
	best, first, ties := 0.0, 0, 0
	for i := 0; i < len(totals); {
		if i+run <= len(totals) {
			if t := (*[run]float64)(totals[i:]); t[0] < best && t[1] < best && t[2] < best && t[3] < best && t[4] < best && t[5] < best && t[6] < best && t[7] < best {
				i += run
				continue
			}
		}
		for end := min(i+run, len(totals)); i < end; i++ {
			if totals[i] > best {
				best, first, ties = totals[i], i, 0
			}
			if totals[i] == best {
				ties++
			}
		}
	}
	skip := r.IntN(ties)
	for i, total := range totals[first:] {
		if total == best {
			if skip == 0 {
				return first + i
			}
			skip--
		}
	}
	return first
}
