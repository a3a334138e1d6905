package berth

import (
	"github.com/berth-scheduler/berth/plugins-wasm/affinity"
	"github.com/berth-scheduler/berth/plugins-wasm/aging"
	balancedallocation "github.com/berth-scheduler/berth/plugins-wasm/balanced-allocation"
	"github.com/berth-scheduler/berth/plugins-wasm/devices"
	inflight "github.com/berth-scheduler/berth/plugins-wasm/in-flight"
	kvcache "github.com/berth-scheduler/berth/plugins-wasm/kv-cache"
	labelselector "github.com/berth-scheduler/berth/plugins-wasm/label-selector"
	leastallocated "github.com/berth-scheduler/berth/plugins-wasm/least-allocated"
	loadgap "github.com/berth-scheduler/berth/plugins-wasm/load-gap"
	loraaffinity "github.com/berth-scheduler/berth/plugins-wasm/lora-affinity"
	maxscore "github.com/berth-scheduler/berth/plugins-wasm/max-score"
	"github.com/berth-scheduler/berth/plugins-wasm/metric"
	mostallocated "github.com/berth-scheduler/berth/plugins-wasm/most-allocated"
	prefixcache "github.com/berth-scheduler/berth/plugins-wasm/prefix-cache"
	prioritizedlist "github.com/berth-scheduler/berth/plugins-wasm/prioritized-list"
	queuedepth "github.com/berth-scheduler/berth/plugins-wasm/queue-depth"
	"github.com/berth-scheduler/berth/plugins-wasm/random"
	sessionaffinity "github.com/berth-scheduler/berth/plugins-wasm/session-affinity"
	"github.com/berth-scheduler/berth/plugins-wasm/spread"
	"github.com/berth-scheduler/berth/plugins-wasm/taints"
	"github.com/berth-scheduler/berth/plugins-wasm/topology"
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
		affinity.Plugin(),
		aging.Plugin(),
		balancedallocation.Plugin(),
		devices.Plugin(),
		inflight.Plugin(),
		kvcache.Plugin(),
		labelselector.Plugin(),
		leastallocated.Plugin(),
		loadgap.Plugin(),
		loraaffinity.Plugin(),
		maxscore.Plugin(),
		metric.Plugin(),
		mostallocated.Plugin(),
		prefixcache.Plugin(),
		prioritizedlist.Plugin(),
		queuedepth.Plugin(),
		random.Plugin(),
		sessionaffinity.Plugin(),
		spread.Plugin(),
		taints.Plugin(),
		topology.Plugin(),
		weightedrandom.Plugin(),
	}
}
