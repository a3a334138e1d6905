// Command wasm is the WebAssembly build of queue-depth.
package main

import (
	queuedepth "github.com/berth-scheduler/berth/plugins-wasm/queue-depth"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(queuedepth.Plugin()) }

func main() {}
