// Command wasm is the WebAssembly build of prioritized-list.
package main

import (
	prioritizedlist "github.com/berth-scheduler/berth/plugins-wasm/prioritized-list"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(prioritizedlist.Plugin()) }

func main() {}
