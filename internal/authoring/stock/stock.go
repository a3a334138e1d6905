// Package stock gives the stock plugins as WebAssembly modules, with no checkout and no network.
// A release has them packed into its binary. Any other build compiles them from the source that it carries.
package stock

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/diagnostics/spelling"
)

// Names lists the stock plugins.
func Names() (names []string) {
	for _, p := range berth.Builtins() {
		names = append(names, p.Manifest.Name)
	}
	return names
}

// CheckNames reports each name that is not that of a stock plugin.
func CheckNames(names []string) (err error) {
	known := Names()
	for _, name := range names {
		if !slices.Contains(known, name) {
			err = errors.Join(err, fmt.Errorf("there is no stock plugin %.100q; %s", name, spelling.Suggest(name, known)))
		}
	}
	return err
}

// Modules returns stock plugins by name. If it has to compile them, it says so in log.
func Modules(ctx context.Context, names []string, log io.Writer) (map[string][]byte, error) {
	archive, err := packed.Open(archivePath)
	if errors.Is(err, fs.ErrNotExist) {
		return compile(ctx, names, log)
	} else if err != nil {
		return nil, err
	}
	defer archive.Close()
	return unpack(archive, names)
}
