// Command wasm is the WebAssembly build of kv-cache.
package main

import (
	kvcache "github.com/berth-scheduler/berth/plugins-wasm/kv-cache"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(kvcache.Plugin()) }

func main() {}
