// Package random is a picker that gives every survivor the same chance.
//
//	config = { fallbacks = 2 }   # further draws; default 0
package random

import (
	"github.com/berth-scheduler/berth/plugins-wasm/internal/draw"
	"github.com/berth-scheduler/berth/sdk"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin { return draw.Define("random", "Picks uniformly at random", draw.Uniform) }
