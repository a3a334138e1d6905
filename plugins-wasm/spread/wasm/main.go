// Command wasm is the WebAssembly build of spread.
package main

import (
	"github.com/berth-scheduler/berth/plugins-wasm/spread"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(spread.Plugin()) }

func main() {}
