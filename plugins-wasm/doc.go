// Package plugins holds the stock plugins, a folder each, and the tests that run
// them in both of their builds. A folder's package is the plugin, and its folder
// wasm is the main package that registers it in a guest.
package plugins
