package plugins

import (
	"embed"
	"io/fs"
)

//go:embed */*.go */wasm/*.go internal/*/*.go
var source embed.FS

// Source holds the source of the stock plugins, laid out as in this folder, so that a tool can build them with no checkout at hand.
func Source() fs.FS { return source }
