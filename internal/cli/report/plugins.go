package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/internal/authoring/catalog"
)

// Loaded lists the plugins of a configuration.
func Loaded(w io.Writer, plugins []berth.PluginInfo) error {
	t := newTable(w, "")
	t.row("PROFILE", "PLUGIN", "ROLE", "VERSION", "SOURCE")
	for _, p := range plugins {
		t.row(p.Profile, p.Name, strings.Join(p.Roles, ", "), cmp.Or(p.Manifest.Version, "-"), p.Source)
	}
	writeArtifacts(t, plugins)
	return t.Flush()
}

// writeArtifacts says, once for each source in a registry, which artifact is in use.
func writeArtifacts(w io.Writer, plugins []berth.PluginInfo) {
	var lines []string
	for _, p := range plugins {
		switch {
		case p.Digest == "":
		case p.Stale:
			lines = append(lines, fmt.Sprintf("%s was %s when its registry last answered, and that is in use.", p.Source, p.Digest))
		case strings.HasSuffix(p.Source, p.Digest):
			lines = append(lines, p.Source+" is in use.")
		default:
			lines = append(lines, fmt.Sprintf("%s is in use as %s.", p.Source, p.Digest))
		}
	}
	for _, line := range slices.Compact(slices.Sorted(slices.Values(lines))) {
		fmt.Fprintln(w, Safe(line))
	}
}

// Catalog lists the available plugins.
func Catalog(w io.Writer, items []catalog.Item) error {
	t := newTable(w, "")
	t.row("PLUGIN", "VERSION", "HOOKS", "DESCRIPTION")
	for _, item := range items {
		if item.Manifest == nil {
			t.row(item.Plugin, "-", "-", "cannot be loaded: "+item.Error)
			continue
		}
		hooks := slices.DeleteFunc(slices.Clone(item.Hooks), func(h abi.Hook) bool { return h == abi.HookConfigure })
		t.row(item.Plugin, cmp.Or(item.Version, "-"), joinHooks(hooks), item.Description)
	}
	return t.Flush()
}

// Manifest shows one plugin, with the defaults of its manifest filled in.
func Manifest(w io.Writer, item catalog.Item) error {
	t := newTable(w, "")
	t.row("name", item.Name)
	t.row("version", cmp.Or(item.Version, "-"))
	t.row("description", cmp.Or(item.Description, "-"))
	t.row("abi", fmt.Sprint(item.ABI))
	t.row("hooks", joinHooks(item.Hooks))
	t.row("class", string(cmp.Or(item.Class, abi.Stateless)))
	if item.Has(abi.HookScore) {
		scoreRange, normalize := cmp.Or(item.Range, &abi.Range{0, 1}), cmp.Or(item.Normalize, abi.NormalizeNone)
		if item.Has(abi.HookNormalize) {
			normalize = "by its own hook"
		}
		t.row("range", fmt.Sprintf("%g to %g", scoreRange[0], scoreRange[1]))
		t.row("normalize", string(normalize))
		t.row("weight", fmt.Sprint(*cmp.Or(item.Weight, new(1.0))))
	}
	if item.SpecKeys != nil {
		t.row("spec keys", cmp.Or(strings.Join(item.SpecKeys, ", "), "none"))
	}
	if item.ConfigKeys != nil {
		t.row("settings", cmp.Or(strings.Join(item.ConfigKeys, ", "), "none"))
	}
	t.row("size", Plural(item.Size, "byte"))
	t.row("sha256", item.SHA256)
	return t.Flush()
}

func joinHooks(hooks []abi.Hook) string {
	names := make([]string, len(hooks))
	for i, hook := range hooks {
		names[i] = string(hook)
	}
	return strings.Join(names, ", ")
}
