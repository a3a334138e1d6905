package scaffold

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/BurntSushi/toml"

	"github.com/berth-scheduler/berth/internal/authoring/toolchain"
)

const (
	sdkFolder = "berth-sdk" // the copy of the SDK, in Go and Rust
	sdkHeader = "berth.h"   // the copy of the SDK, in C
	goModule  = "github.com/berth-scheduler/berth"
)

// An SDKCopy is the copy of the SDK in a plugin's folder.
type SDKCopy struct {
	Dir      string // the plugin's folder
	Name     string // the folder or file in Dir that is the copy
	Language string
}

// Path returns where the copy is.
func (c SDKCopy) Path() string { return filepath.Join(c.Dir, c.Name) }

// FindSDK returns the copy of the SDK that the plugin in dir is built with. It goes by the
// plugin's own files, so the copy itself may be missing. It returns an error if the plugin gets
// the SDK from somewhere else, such as a checkout of Berth.
func FindSDK(ctx context.Context, dir string) (SDKCopy, error) {
	tools, err := toolchain.For(dir)
	if err != nil {
		return SDKCopy{}, err
	}
	c := SDKCopy{Dir: dir, Name: sdkFolder, Language: tools.Language}
	switch c.Language {
	case "go":
		err = c.checkGoMod(ctx)
	case "rust":
		err = c.checkCargoToml()
	case "c":
		c.Name = sdkHeader
		err = c.checkIncludes()
	}
	if err != nil {
		return c, err
	}
	if target, err := os.Readlink(c.Path()); err == nil {
		return c, fmt.Errorf("%s is a link to %s; update that instead, or remove the link and run this again to get a copy", c.Path(), target)
	}
	if _, err := os.Lstat(filepath.Join(c.Path(), ".git")); err == nil {
		return c, fmt.Errorf("%s is a git checkout; update it with git, or move it away and run this again to get a copy", c.Path())
	}
	return c, nil
}

// checkGoMod has Go parse the file. Requiring golang.org/x/mod for that would raise its version
// in programs that embed Berth.
func (c SDKCopy) checkGoMod(ctx context.Context) error {
	file := filepath.Join(c.Dir, "go.mod")
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
		return c.notAScaffold("it has no go.mod")
	}
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", "mod", "edit", "-json", "go.mod")
	cmd.Dir, cmd.Stderr = c.Dir, &complaint
	text, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("reading %s with go mod edit: %w\n%s", file, err, &complaint)
	}
	type module struct{ Path string }
	var parsed struct {
		Require []module
		Replace []struct{ Old, New module }
	}
	if err := json.Unmarshal(text, &parsed); err != nil {
		return err
	}
	for _, replace := range parsed.Replace {
		if replace.Old.Path == goModule {
			return c.checkSource(file, replace.New.Path)
		}
	}
	if slices.Contains(parsed.Require, module{goModule}) {
		return fmt.Errorf("%s takes the SDK as a module, and not from a copy in %s; update it with go get %s", file, c.Name, goModule)
	}
	return c.notAScaffold("its go.mod doesn't require " + goModule)
}

func (c SDKCopy) checkCargoToml() error {
	file := filepath.Join(c.Dir, "Cargo.toml")
	var manifest struct{ Dependencies map[string]toml.Primitive }
	decoded, err := toml.DecodeFile(file, &manifest)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	dependency, listed := manifest.Dependencies["berth"]
	if !listed {
		return c.notAScaffold("its Cargo.toml has no dependency named berth")
	}
	var table struct{ Path string } // a dependency may also be a bare version
	if decoded.PrimitiveDecode(dependency, &table) == nil && table.Path != "" {
		return c.checkSource(file, table.Path)
	}
	return fmt.Errorf("%s gives no path for berth, so it doesn't use a copy in %s; update the SDK with cargo update berth", file, c.Name)
}

var includesSDK = regexp.MustCompile(`#\s*include\s*"(\./)?berth\.h"`)

func (c SDKCopy) checkIncludes() error {
	sources, err := fs.Glob(os.DirFS(c.Dir), "*.[ch]")
	if err != nil {
		return err
	}
	for _, name := range sources {
		// A file that cannot be read, such as an editor's lock, includes nothing.
		if text, _ := os.ReadFile(filepath.Join(c.Dir, name)); includesSDK.Match(text) {
			return nil
		}
	}
	return c.notAScaffold(`none of its files has #include "berth.h"`)
}

// checkSource returns an error unless source, from which file takes the SDK, is the copy.
func (c SDKCopy) checkSource(file, source string) error {
	absolute, err := filepath.Abs(c.Path())
	if clean := filepath.Clean(source); err != nil || clean == c.Name || clean == absolute {
		return err
	}
	return fmt.Errorf("%s takes the SDK from %s; update that instead, or change the path to ./%s and run this again to get a copy", file, source, c.Name)
}

func (c SDKCopy) notAScaffold(reason string) error {
	return fmt.Errorf("%s has no SDK to update, as %s; want a folder that berth plugin new made", c.Dir, reason)
}
