// Command wasm is the WebAssembly build of aging.
package main

import (
	"github.com/berth-scheduler/berth/plugins-wasm/aging"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(aging.Plugin()) }

func main() {}
