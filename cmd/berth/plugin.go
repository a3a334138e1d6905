package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/authoring/catalog"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/input"
)

func pluginCommand() *cobra.Command {
	return group("plugin", "Work with plugins", newCommand(), updateCommand(), buildCommand(), testCommand(), inspectCommand(), listCommand(), installCommand(), pushCommand(), pullCommand())
}

func newHost(cmd *cobra.Command, cacheDir string) *host.Host {
	return host.New(host.Options{CacheDir: cmp.Or(cacheDir, berth.DefaultCacheDir()), Logger: logger(cmd)})
}

func inspectCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "inspect FILE",
		Short: "Show a plugin's manifest",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			item, err := catalog.Inspect(cmd.Context(), newHost(cmd, ""), args[0])
			if err != nil {
				return err
			}
			if asJSON {
				return failed(jsonEncoder(cmd.OutOrStdout()).Encode(item))
			}
			return failed(report.Manifest(cmd.OutOrStdout(), item))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func listCommand() *cobra.Command {
	var path string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the plugins that are on hand",
		Long: "Lists the .wasm files in the configuration's plugin_dir, and the built-in plugins.\n" +
			"Without a configuration, it looks in the folder plugins: here, or else beside this program.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			items, err := pluginsOnHand(cmd, path)
			if err != nil {
				return err
			}
			if asJSON {
				return failed(jsonEncoder(cmd.OutOrStdout()).Encode(items))
			}
			return failed(report.Catalog(cmd.OutOrStdout(), items))
		},
	}
	configFlag(cmd, &path)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func pluginsOnHand(cmd *cobra.Command, configPath string) (items []catalog.Item, err error) {
	program, _ := os.Executable()
	config, dirs := berth.Config{}, []string{"plugins", filepath.Join(filepath.Dir(program), "plugins")}
	if cmd.Flag("config").Changed || exists(configPath) {
		if config, err = input.Config(configPath); err != nil {
			return nil, err
		}
		dirs = []string{config.PluginDir}
	}
	for _, dir := range dirs {
		if exists(dir) {
			fmt.Fprintln(cmd.ErrOrStderr(), "Plugins in", report.Safe(dir), "and built in:")
			items, err = catalog.Folder(cmd.Context(), newHost(cmd, config.CacheDir), dir)
			break
		}
	}
	return append(items, catalog.Builtins()...), err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
