// Command wasm is the WebAssembly build of weighted-random.
package main

import (
	weightedrandom "github.com/berth-scheduler/berth/plugins-wasm/weighted-random"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(weightedrandom.Plugin()) }

func main() {}
