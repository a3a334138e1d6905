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
func Plugin() sdk.Plugin {
	return draw.DefineBest("max-score", "Picks the highest total", highest)
}

func highest(totals []float64, r *rand.Rand) int {
	best, first, ties := 0.0, 0, 0
	for i, total := range totals {
		if total > best {
			best, first, ties = total, i, 0
		}
		if total == best {
			ties++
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
