// Command wasm is the WebAssembly build of most-allocated.
package main

import (
	mostallocated "github.com/berth-scheduler/berth/plugins-wasm/most-allocated"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(mostallocated.Plugin()) }

func main() {}
