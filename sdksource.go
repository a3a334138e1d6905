package berth

import (
	"embed"
	"io/fs"
)

// Only a package at the root can embed these. The linker drops them from a
// program that doesn't call SDKSource.
//
//go:embed LICENSE abi/*.go engine/*.go engine/internal/*/*.go internal/diagnostics/spelling/*.go internal/kernel/*.go internal/kernel/*.s
//go:embed sdk/*.go sdk/parsed/*.go sdk/vec/*.go sdk/sdktest/*.go sdk/c/berth.h sdk/rust/Cargo.toml sdk/rust/src/*.rs
var sdkSource embed.FS

// SDKSource holds the source of the SDKs for Go, Rust and C, laid out as in the
// repository, so that a tool can start a plugin with no checkout at hand.
func SDKSource() fs.FS { return sdkSource }
