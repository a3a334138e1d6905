package stock

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/authoring/toolchain"
	plugins "github.com/berth-scheduler/berth/plugins-wasm"
)

// The stock plugins use only the SDK and Go's own library, so their module requires nothing, and Go fetches nothing.
const goMod = "module github.com/berth-scheduler/berth\n\ngo 1.26.0\n"

// ownSettings replace those of the user, which are meant for their projects. An empty GOFLAGS would let the one of go env -w through.
var ownSettings = []string{"GOWORK=off", "GO111MODULE=on", "GOFLAGS=-mod=readonly"}

func compile(ctx context.Context, names []string, log io.Writer) (map[string][]byte, error) {
	root, err := os.MkdirTemp("", "berth-stock")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(root)
	sources := filepath.Join(root, "plugins-wasm")
	err = errors.Join(os.CopyFS(root, berth.SDKSource()), os.CopyFS(sources, plugins.Source()), os.WriteFile(filepath.Join(root, "go.mod"), []byte(goMod), 0o600))
	if err != nil {
		return nil, err
	}
	modules := map[string][]byte{}
	for _, name := range names {
		dir := filepath.Join(sources, name, "wasm")
		tools, err := toolchain.For(dir)
		if err != nil {
			return nil, err
		}
		if err := tools.Check(ctx, dir); err != nil {
			return nil, fmt.Errorf("this berth was built from source, so it needs Go to make the stock plugins, which the berth of a release archive doesn't. %w", err)
		}
		tools.Env = ownSettings
		fmt.Fprintf(log, "Building %s with Go.\n", name)
		if modules[name], err = tools.Build(ctx, dir, log); err != nil {
			return nil, err
		}
	}
	return modules, nil
}
