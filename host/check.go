package host

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tetratelabs/wazero/api"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/host/internal/meter"
)

const initializeExport = "_initialize"

// Value types as a meter.Signature spells them.
const (
	i32 = string(rune(api.ValueTypeI32))
	i64 = string(rune(api.ValueTypeI64))
)

func i32s(n int) string { return strings.Repeat(i32, n) }

// checkShape refuses a module that could not be a plugin, before the cost of compiling it.
func checkShape(m *meter.Module, maxPages uint32) error {
	_, command := m.Exports["_start"]
	_, reactor := m.Exports[initializeExport]
	if command && !reactor {
		return errors.New("the module is a program: it exports _start; want a library, which for Go means -buildmode=c-shared")
	}
	for _, imported := range m.Imports {
		if err := checkImport(imported); err != nil {
			return err
		}
	}
	if reactor {
		if err := checkExport(m.Exports, initializeExport, meter.Signature{}); err != nil {
			return err
		}
	}
	if _, ok := m.Exports[abi.ManifestExport]; !ok {
		return fmt.Errorf("the module gives no ABI version, as it doesn't export %s; want a plugin for Berth's ABI version %d", abi.ManifestExport, abi.Version)
	}
	if m.MemoryExport != "memory" {
		return errors.New(`the module doesn't export its memory; want it exported as "memory"`)
	}
	if m.MemoryPages > maxPages {
		return fmt.Errorf("the module starts with %s of memory, over its limit of %s; raise memory", formatPages(m.MemoryPages), formatPages(maxPages))
	}
	return checkExport(m.Exports, abi.ManifestExport, meter.Signature{Results: i32})
}

func checkImport(imported meter.Import) error {
	name := fmt.Sprintf("%.120q", imported.Module+"."+imported.Name)
	offered := importModules[imported.Module]
	if offered == nil {
		return fmt.Errorf("the module imports %s, which Berth doesn't provide; want imports from %s and %s alone", name, abi.ImportModule, wasiModule)
	}
	function, ok := offered[imported.Name]
	if !ok {
		return fmt.Errorf("the module imports %s, which ABI version %d doesn't have; want any of %s, or upgrade Berth if the plugin was built for a later one",
			name, abi.Version, strings.Join(slices.Sorted(maps.Keys(offered)), ", "))
	}
	if function.signature != imported.Signature {
		return fmt.Errorf("the module imports %s as %s; want %s", name, formatSignature(imported.Signature), formatSignature(function.signature))
	}
	return nil
}

func checkHooks(exports map[string]meter.Signature, manifest abi.Manifest) error {
	for _, hook := range manifest.Hooks {
		want := meter.Signature{Params: i32, Results: i32}
		if hook == abi.HookConfigure {
			want.Params = ""
		}
		if err := checkExport(exports, hook.Export(), want); err != nil {
			return fmt.Errorf("the manifest lists the %s hook, but %w", hook, err)
		}
	}
	return nil
}

func checkExport(exports map[string]meter.Signature, name string, want meter.Signature) error {
	found, ok := exports[name]
	switch {
	case !ok:
		return fmt.Errorf("the module doesn't export %s; want a function %s", name, formatSignature(want))
	case found != want:
		return fmt.Errorf("the module exports %s as %s; want %s", name, formatSignature(found), formatSignature(want))
	}
	return nil
}

func formatSignature(s meter.Signature) string {
	list := func(types string) string {
		var names []string
		for _, t := range []byte(types) {
			names = append(names, api.ValueTypeName(t))
		}
		return "(" + strings.Join(names, ", ") + ")"
	}
	return list(s.Params) + " -> " + list(s.Results)
}

func formatPages(pages uint32) string {
	if pages%16 == 0 {
		return fmt.Sprintf("%dMiB", pages/16)
	}
	return fmt.Sprintf("%dKiB", uint64(pages)*64)
}
