// Command wasm is the WebAssembly build of balanced-allocation.
package main

import (
	balancedallocation "github.com/berth-scheduler/berth/plugins-wasm/balanced-allocation"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(balancedallocation.Plugin()) }

func main() {}
