// Command wasm is the WebAssembly build of least-allocated.
package main

import (
	leastallocated "github.com/berth-scheduler/berth/plugins-wasm/least-allocated"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(leastallocated.Plugin()) }

func main() {}
