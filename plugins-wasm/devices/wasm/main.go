// Command wasm is the WebAssembly build of devices.
package main

import (
	"github.com/berth-scheduler/berth/plugins-wasm/devices"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(devices.Plugin()) }

func main() {}
