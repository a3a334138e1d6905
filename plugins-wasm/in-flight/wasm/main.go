// Command wasm is the WebAssembly build of in-flight.
package main

import (
	inflight "github.com/berth-scheduler/berth/plugins-wasm/in-flight"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(inflight.Plugin()) }

func main() {}
