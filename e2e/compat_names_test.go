//go:build compat

package e2e_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func TestCompatTheGoAPIHasNoIncompatibleChange(t *testing.T) {
	const module = "github.com/berth-scheduler/berth"
	apidiff := plugintest.Tool(t, "apidiff")
	eachRelease(t, func(t *testing.T, released build) {
		api := filepath.Join(t.TempDir(), "api")
		released.exec(t, apidiff, "-m", "-w", api, module)
		assert.Empty(t, today.exec(t, apidiff, "-m", "-incompatible", api, module))
	})
}

// jsonFields lists the names in the json tags of the source, which apidiff ignores. Those
// of public types come with their type's name; an internal type may be renamed.
func (b build) jsonFields(t *testing.T) (public, all []string) {
	require.NoError(t, filepath.WalkDir(b.dir, func(path string, _ fs.DirEntry, err error) error {
		if path == b.path("bin") || path == b.path("bench") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			return err
		}
		internal, owner := strings.Contains(strings.TrimPrefix(path, b.dir), "/internal/"), ""
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok {
				owner = spec.Name.Name
			} else if call, ok := node.(*ast.CallExpr); ok && types.ExprString(call.Fun) == "parsed.Key" { // a plugin declares its keys so
				name := strings.Trim(types.ExprString(call.Args[0]), `"`)
				all, public = append(all, name), append(public, name)
			} else if field, ok := node.(*ast.Field); ok && field.Tag != nil {
				name, _, _ := strings.Cut(reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("json"), ",")
				if all = append(all, name, owner+"."+name); !internal && ast.IsExported(owner) {
					public = append(public, owner+"."+name)
				} else {
					public = append(public, name)
				}
			}
		}
		return nil
	}))
	return public, all
}

func TestCompatEveryJSONFieldIsStillDeclared(t *testing.T) {
	eachRelease(t, func(t *testing.T, released build) {
		promised, _ := released.jsonFields(t)
		_, current := today.jsonFields(t)
		assertNoneGone(t, "JSON fields", promised, current)
	})
}

var (
	flagInHelp     = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
	commandsInHelp = regexp.MustCompile(`(?s)Available Commands:\n(.*?)\n\n`)
)

// commandsAndFlags walks the help of a command, and of those below it.
func (b build) commandsAndFlags(t *testing.T, words ...string) []string {
	help, name := b.succeed(t, append(words, "--help")...), strings.Join(words, " ")
	found := []string{name}
	for _, flag := range flagInHelp.FindAllStringSubmatch(help, -1) {
		found = append(found, name+" "+flag[2])
		if flag[1] != "" {
			found = append(found, name+" "+flag[1]+" for "+flag[2])
		}
	}
	if listed := commandsInHelp.FindStringSubmatch(help); listed != nil {
		for line := range strings.Lines(listed[1]) {
			found = append(found, b.commandsAndFlags(t, append(words, strings.Fields(line)[0])...)...)
		}
	}
	return found
}

func TestCompatEveryCommandAndFlagIsStillThere(t *testing.T) {
	eachRelease(t, func(t *testing.T, released build) {
		promised := released.commandsAndFlags(t)
		require.Contains(t, promised, "plugin build -o for --output")
		assertNoneGone(t, "commands and flags", promised, today.commandsAndFlags(t))
	})
}

// keysOf lists what a table may hold, as the refusal of a key that is like no other does.
func (b build) keysOf(t *testing.T, header string) []string {
	config := write(t, t.TempDir(), "berth.toml", []byte(header+"\nqqqqqqqqqqqqqqqqqqqq = 1\n"))
	refusal := b.run(t, "check", "-c", config).stderr
	listed := regexp.MustCompile(`qqq: unknown key; want one of (.*)`).FindStringSubmatch(refusal)
	require.NotNil(t, listed, "%s: %s", header, refusal)
	return strings.Split(listed[1], ", ")
}

func TestCompatEveryTOMLKeyIsStillRead(t *testing.T) {
	eachRelease(t, func(t *testing.T, released build) {
		for _, header := range []string{
			"", "[limits]", "[server]", "[kubernetes]", "[gateway]", "[[gateway.endpoints]]",
			"[profiles.p]", "[[profiles.p.filters]]", "[[profiles.p.scorers]]", "[profiles.p.picker]", "[profiles.p.picker.limits]",
		} {
			assertNoneGone(t, "keys of "+header, released.keysOf(t, header), today.keysOf(t, header))
		}
	})
}
