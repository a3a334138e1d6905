// Command wasm is the WebAssembly build of max-score.
package main

import (
	maxscore "github.com/berth-scheduler/berth/plugins-wasm/max-score"
	"github.com/berth-scheduler/berth/sdk"
)

func init() { sdk.Register(maxscore.Plugin()) }

func main() {}
