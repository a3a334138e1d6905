// Command wasm is the WebAssembly build of metric.
package main

import (
	"github.com/berth-scheduler/berth/plugins-wasm/metric"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(metric.Plugin()) }

func main() {}
