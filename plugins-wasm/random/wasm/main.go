// Command wasm is the WebAssembly build of random.
package main

import (
	"github.com/berth-scheduler/berth/plugins-wasm/random"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(random.Plugin()) }

func main() {}
