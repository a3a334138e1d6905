// Command wasm is the WebAssembly build of affinity.
package main

import (
	"github.com/berth-scheduler/berth/plugins-wasm/affinity"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(affinity.Plugin()) }

func main() {}
