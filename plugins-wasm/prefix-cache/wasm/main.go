// Command wasm is the WebAssembly build of prefix-cache.
package main

import (
	prefixcache "github.com/berth-scheduler/berth/plugins-wasm/prefix-cache"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(prefixcache.Plugin()) }

func main() {}
