// Package scaffold creates the folder of a new plugin: its source, a test, sample inputs and a
// copy of the SDK. It also brings that copy up to date.
package scaffold

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/berth-scheduler/berth"
)

// The templates' names end in .tmpl, so that no tool mistakes them for source code. A new
// plugin gets the files of three folders: common, LANGUAGE/common and LANGUAGE/KIND.
//
//go:embed all:templates
var templates embed.FS

// sdkFolders lists, for each language, the folders of the SDK source to copy. Each maps to its
// destination in the new plugin's folder.
var sdkFolders = map[string]map[string]string{
	"go":   goFolders(),
	"rust": {".": "berth-sdk", "sdk/rust": "berth-sdk", "sdk/rust/src": "berth-sdk/src"},
	"c":    {"sdk/c": "."},
}

// goFolders has every folder with Go source, and the one with the licence.
func goFolders() map[string]string {
	folders := map[string]string{".": "berth-sdk"}
	_ = eachFile(berth.SDKSource(), ".", func(file string) error { // embedded files cannot fail
		if path.Ext(file) == ".go" {
			folders[path.Dir(file)] = path.Join("berth-sdk", path.Dir(file))
		}
		return nil
	})
	return folders
}

var kinds = []string{"filter", "scorer", "picker"}

// plainName matches the names that need no escaping in source code, TOML or a command.
var plainName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]{0,62}[A-Za-z0-9])?$`)

// A Plugin describes the plugin to create. The templates read its fields and methods.
type Plugin struct{ Name, Language, Kind string }

// Ident returns the plugin's name in a form that package managers accept.
func (p Plugin) Ident() string {
	return "plugin-" + strings.ToLower(strings.ReplaceAll(p.Name, ".", "-"))
}

// TestCommand returns the command that runs the plugin's unit test.
func (p Plugin) TestCommand() string {
	return map[string]string{"go": "go test", "rust": "cargo test", "c": "make test"}[p.Language]
}

// New creates a plugin in dir, and names it after that folder. If any of the files already
// exists, nothing is written.
func New(dir, language, kind string) (Plugin, error) {
	absolute, err := filepath.Abs(dir)
	p := Plugin{filepath.Base(absolute), language, kind}
	switch {
	case err != nil:
		return p, err
	case sdkFolders[language] == nil:
		return p, fmt.Errorf("--lang is %q; want go, rust or c", language)
	case !slices.Contains(kinds, kind):
		return p, fmt.Errorf("--kind is %q; want filter, scorer or picker", kind)
	case !plainName.MatchString(p.Name) || strings.HasSuffix(p.Name, ".wasm"):
		return p, fmt.Errorf("the plugin would be named %q, after its folder; want letters, digits and dashes, such as my-scorer", p.Name)
	}
	files, err := p.files()
	if err != nil {
		return p, err
	}
	return p, WriteNew(dir, files)
}

func (p Plugin) files() (map[string][]byte, error) {
	files := map[string][]byte{}
	render := func(from, name string) error {
		parsed, err := template.ParseFS(templates, from)
		if err != nil {
			return err
		}
		var text bytes.Buffer
		err = parsed.Execute(&text, p)
		files[strings.TrimSuffix(name, ".tmpl")] = text.Bytes()
		return err
	}
	for _, folder := range []string{"common", p.Language + "/common", p.Language + "/" + p.Kind} {
		root := "templates/" + folder
		if err := eachFile(templates, root, func(from string) error { return render(from, strings.TrimPrefix(from, root+"/")) }); err != nil {
			return nil, err
		}
	}
	err := eachFile(berth.SDKSource(), ".", func(from string) (err error) {
		if to, wanted := sdkFolders[p.Language][path.Dir(from)]; wanted && !strings.HasSuffix(from, "_test.go") {
			files[path.Join(to, path.Base(from))], err = fs.ReadFile(berth.SDKSource(), from)
		}
		return err
	})
	files[checksumFile] = formatChecksums(sdkPart(files))
	return files, err
}

// sdkPart returns those of a new plugin's files that are its copy of the SDK.
func sdkPart(files map[string][]byte) map[string][]byte {
	part := map[string][]byte{}
	for name, content := range files {
		if name == sdkHeader || strings.HasPrefix(name, sdkFolder+"/") {
			part[name] = content
		}
	}
	return part
}

func eachFile(files fs.FS, root string, visit func(path string) error) error {
	return fs.WalkDir(files, root, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		return visit(path)
	})
}
