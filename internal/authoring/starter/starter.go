// Package starter creates a small project that runs at once: a configuration, its plugins, and sample files.
package starter

import (
	"context"
	"embed"
	"io"
	"maps"
	"path"
	"slices"

	"github.com/berth-scheduler/berth/internal/authoring/scaffold"
	"github.com/berth-scheduler/berth/internal/authoring/stock"
)

//go:embed files
var samples embed.FS

// plugins are those that files/berth.toml names.
var plugins = []string{"aging", "label-selector", "least-allocated"}

func pluginFile(name string) string { return path.Join("plugins", name+".wasm") }

// Create writes the project into dir, and returns the names of its files. If any of them already exists, it writes nothing.
// If it has to compile the plugins, it says so in log.
func Create(ctx context.Context, dir string, log io.Writer) (names []string, err error) {
	files := map[string][]byte{}
	for _, name := range []string{"berth.toml", "candidates.jsonl", "requests.jsonl"} {
		if files[name], err = samples.ReadFile(path.Join("files", name)); err != nil {
			return nil, err
		}
	}
	for _, name := range plugins {
		files[pluginFile(name)] = nil
	}
	names = slices.Sorted(maps.Keys(files))
	if err := scaffold.CheckNew(dir, names); err != nil { // before the compiling, which may take a while
		return nil, err
	}
	modules, err := stock.Modules(ctx, plugins, log)
	if err != nil {
		return nil, err
	}
	for name, module := range modules {
		files[pluginFile(name)] = module
	}
	return names, scaffold.WriteNew(dir, files)
}
