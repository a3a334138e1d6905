package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/authoring/stock"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/registry"
)

func installCommand() *cobra.Command {
	var dir string
	var all, force bool
	cmd := &cobra.Command{
		Use:       "install NAME... [-o DIR]",
		Short:     "Write stock plugins as .wasm files",
		Long:      "Writes stock plugins as .wasm files. It needs no checkout and no network.\nA berth that was built from source, as by go install, needs Go for this.",
		ValidArgs: stock.Names(),
		Args:      cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, names []string) (err error) {
			if all == (len(names) > 0) {
				return errors.New("want either the names of stock plugins, or --all; berth plugin list shows the names")
			} else if all {
				names = stock.Names()
			}
			for i, name := range names {
				if _, err := registry.Parse(name); err == nil {
					return fmt.Errorf("%.300q is in a registry, and is no stock plugin; get it with berth plugin pull REF -o FILE", name)
				}
				names[i] = strings.TrimSuffix(strings.TrimPrefix(name, "builtin:"), ".wasm") // as plugin list, or an error, has spelled it
			}
			if err := stock.CheckNames(names); err != nil {
				return err
			}
			if dir == "" {
				if dir, err = pluginDirHere(); err != nil {
					return err
				}
			}
			return install(cmd, slices.Compact(slices.Sorted(slices.Values(names))), dir, force)
		},
	}
	cmd.Flags().StringVarP(&dir, "output", "o", "", "the folder `DIR` to write to (default: the plugin_dir of berth.toml here, or else plugins)")
	cmd.Flags().BoolVar(&all, "all", false, "write every stock plugin")
	cmd.Flags().BoolVar(&force, "force", false, "replace files that differ, such as those of an earlier release")
	return cmd
}

func pluginDirHere() (string, error) {
	const path = "berth.toml"
	if !exists(path) {
		return "plugins", nil
	}
	config, err := input.Config(path)
	if err != nil {
		return "", fmt.Errorf("%w\ncorrect that, or name the folder with -o DIR", err)
	}
	return config.PluginDir, nil
}

func install(cmd *cobra.Command, names []string, dir string, force bool) error {
	modules, err := stock.Modules(cmd.Context(), names, cmd.ErrOrStderr())
	if err != nil {
		return failed(err)
	}
	pathOf := func(name string) string { return filepath.Join(dir, name+".wasm") }
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("%w; want a folder for -o", err)
	}
	isCurrent := map[string]bool{}
	var conflicts error
	for _, name := range names {
		present, err := host.ReadFile(pathOf(name))
		isCurrent[name] = bytes.Equal(present, modules[name])
		if !isCurrent[name] && !force && !errors.Is(err, fs.ErrNotExist) {
			conflicts = errors.Join(conflicts, fmt.Errorf("%s exists, and differs from this version's stock plugin", pathOf(name)))
		}
	}
	if conflicts != nil {
		return errors.Join(conflicts, errors.New("nothing was written; to replace what differs, add --force"))
	}
	for _, name := range names {
		outcome := "up to date"
		if !isCurrent[name] {
			if err := replaceFile(pathOf(name), modules[name]); err != nil {
				return failed(err)
			}
			outcome = report.Plural(len(modules[name]), "byte")
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", report.Safe(pathOf(name)), outcome)
	}
	return nil
}
