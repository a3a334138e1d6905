// Command wasm is the WebAssembly build of taints.
package main

import (
	"github.com/berth-scheduler/berth/plugins-wasm/taints"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(taints.Plugin()) }

func main() {}
