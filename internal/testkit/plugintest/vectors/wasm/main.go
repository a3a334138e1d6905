// Command wasm is the WebAssembly build of the vectors.
package main

import (
	"github.com/berth-scheduler/berth/internal/testkit/plugintest/vectors"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(vectors.Plugin()) }

func main() {}
