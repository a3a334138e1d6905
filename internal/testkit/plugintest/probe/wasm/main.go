// Command wasm is the WebAssembly build of the probe.
package main

import (
	"github.com/berth-scheduler/berth/internal/testkit/plugintest/probe"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(probe.Plugin()) }

func main() {}
