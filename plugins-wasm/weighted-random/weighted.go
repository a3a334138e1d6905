// Package weightedrandom is a picker that gives each survivor a chance in
// proportion to its total, and the same chance if all totals are 0.
//
//	config = { fallbacks = 2 }   # further draws; default 0
package weightedrandom

import (
	"math/rand/v2"

	"github.com/berth-scheduler/berth/plugins-wasm/internal/draw"
	"github.com/berth-scheduler/berth/sdk"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return draw.Define("weighted-random", "Picks at random, in proportion to the total", proportional)
}

func proportional(totals []float64, r *rand.Rand) int {
	sum, last := 0.0, 0
	for i, total := range totals {
		if total > 0 {
			sum, last = sum+total, i
		}
	}
	if sum == 0 {
		return draw.Uniform(totals, r)
	}
	mark := float64(r.Float64() * sum)
	for i, total := range totals {
		if total > 0 {
			if mark -= total; mark < 0 {
				return i
			}
		}
	}
	return last // rounding left a little over
}
