// Command wasm is the WebAssembly build of lora-affinity.
package main

import (
	loraaffinity "github.com/berth-scheduler/berth/plugins-wasm/lora-affinity"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(loraaffinity.Plugin()) }

func main() {}
