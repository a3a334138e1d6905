// Command wasm is the WebAssembly build of topology.
package main

import (
	"github.com/berth-scheduler/berth/plugins-wasm/topology"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(topology.Plugin()) }

func main() {}
