// Command wasm is the WebAssembly build of label-selector.
package main

import (
	labelselector "github.com/berth-scheduler/berth/plugins-wasm/label-selector"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(labelselector.Plugin()) }

func main() {}
