// Command wasm is the WebAssembly build of session-affinity.
package main

import (
	sessionaffinity "github.com/berth-scheduler/berth/plugins-wasm/session-affinity"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(sessionaffinity.Plugin()) }

func main() {}
