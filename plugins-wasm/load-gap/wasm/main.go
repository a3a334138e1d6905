// Command wasm is the WebAssembly build of load-gap.
package main

import (
	loadgap "github.com/berth-scheduler/berth/plugins-wasm/load-gap"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(loadgap.Plugin()) }

func main() {}
