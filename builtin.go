package berth

import (
	labelselector "github.com/berth-scheduler/berth/plugins-wasm/label-selector"
	leastallocated "github.com/berth-scheduler/berth/plugins-wasm/least-allocated"
	maxscore "github.com/berth-scheduler/berth/plugins-wasm/max-score"
	"github.com/berth-scheduler/berth/plugins-wasm/metric"
	"github.com/berth-scheduler/berth/plugins-wasm/random"
	weightedrandom "github.com/berth-scheduler/berth/plugins-wasm/weighted-random"
	"github.com/berth-scheduler/berth/sdk"
)

const (
	builtinPrefix = "builtin:"
	defaultPicker = builtinPrefix + "max-score"
)

// Builtins returns the stock plugins as they are linked natively. An [Entry]
// names one as "builtin:NAME".
func Builtins() []sdk.Plugin {
	return []sdk.Plugin{
		labelselector.Plugin(),
		leastallocated.Plugin(),
		maxscore.Plugin(),
		metric.Plugin(),
		random.Plugin(),
		weightedrandom.Plugin(),
	}
}
