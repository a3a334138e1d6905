// Package catalog lists the available plugins, both .wasm files and built-in ones, and reads
// their manifests.
package catalog

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/host"
)

// An Item describes one plugin. It has a Manifest if the plugin could be loaded, and an Error
// otherwise.
type Item struct {
	// Plugin is the name to use for it in a configuration.
	Plugin string `json:"plugin"`
	*abi.Manifest
	Path   string `json:"path,omitempty"`
	Size   int    `json:"size,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
	Error  string `json:"error,omitempty"`
}

// Inspect loads a .wasm file to read its manifest.
func Inspect(ctx context.Context, h *host.Host, path string) (Item, error) {
	binary, err := host.ReadFile(path)
	if err != nil {
		return itemAt(path), err
	}
	return InspectBytes(ctx, h, path, binary)
}

func itemAt(path string) Item {
	return Item{Plugin: strings.TrimSuffix(filepath.Base(path), ".wasm"), Path: path}
}

// InspectBytes is [Inspect] for a module that has been read already. There is no configuration to take a memory
// limit from, so it uses the highest limit.
func InspectBytes(ctx context.Context, h *host.Host, path string, binary []byte) (Item, error) {
	item := itemAt(path)
	module, err := h.Load(ctx, item.Plugin, binary, host.Limits{Memory: host.MaxMemory})
	if err != nil {
		return item, fmt.Errorf("%s: %w", path, err)
	}
	item.Manifest, item.Size, item.SHA256 = new(module.Plugin().Manifest), len(binary), module.Digest()
	return item, module.Close()
}

// Folder lists the .wasm files of a folder.
func Folder(ctx context.Context, h *host.Host, dir string) ([]Item, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, file := range files {
		if filepath.Ext(file.Name()) == ".wasm" && !strings.HasPrefix(file.Name(), ".") {
			paths = append(paths, filepath.Join(dir, file.Name()))
		}
	}
	items := make([]Item, len(paths))
	var loading errgroup.Group
	loading.SetLimit(runtime.GOMAXPROCS(0))
	for i, path := range paths {
		loading.Go(func() (err error) {
			if items[i], err = Inspect(ctx, h, path); err != nil {
				items[i].Error = err.Error()
			}
			return ctx.Err()
		})
	}
	return items, loading.Wait()
}

// Builtins lists the plugins that are compiled into Berth.
func Builtins() (items []Item) {
	for _, p := range berth.Builtins() {
		items = append(items, Item{Plugin: "builtin:" + p.Manifest.Name, Manifest: &p.Manifest})
	}
	return items
}
