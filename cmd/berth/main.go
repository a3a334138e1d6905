// Command berth decides which candidates get requests, by policies that are
// WebAssembly plugins.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/registry"
)

const (
	exitFailed = 1 // a decision, a check or the run itself ended in an error
	exitUsage  = 2 // bad usage, configuration or input
)

// A failure is an error that is not the fault of what the user typed or wrote.
type failure struct{ error }

func failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

func main() {
	host.UseCompilerProcess()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	err := rootCommand().ExecuteContext(ctx)
	if err == nil {
		return
	}
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		if line = strings.TrimSpace(line); line != "" {
			fmt.Fprintln(os.Stderr, "berth:", report.Safe(line))
		}
	}
	if _, ok := errors.AsType[failure](err); ok || ctx.Err() != nil || errors.Is(err, registry.ErrUnreachable) {
		os.Exit(exitFailed)
	}
	os.Exit(exitUsage)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "berth",
		Short:         "A scheduler whose policies are WebAssembly plugins",
		Version:       versionLine(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.PersistentFlags().Var(&logLevel{hclog.Info}, "log-level", "the least severe lines to log: debug, info, warn, error or off")
	root.AddCommand(initCommand(), scheduleCommand(), simulateCommand(), traceCommand(), checkCommand(), serveCommand(), stateCommand(), pluginCommand(), &cobra.Command{
		Use:   "version",
		Short: "Print the version, and that of the plugin ABI",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), versionLine())
			return failed(err)
		},
	})
	root.AddCommand(clientCommands()...)
	return root
}

// group is a command that only holds others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

// version is set by the linker; go install leaves it to the module's.
var version string

func versionLine() string {
	v := version
	if info, ok := debug.ReadBuildInfo(); ok && v == "" {
		v = strings.Trim(info.Main.Version, "()")
	}
	return fmt.Sprintf("berth %s (ABI version %d, %s, %s/%s)", v, abi.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// noArgs is for commands that take their files by flags.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments, and got %q; use: %s %s", cmd.CommandPath(), args[0], cmd.Parent().CommandPath(), cmd.Use)
	}
	return nil
}

func configFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVarP(path, "config", "c", "berth.toml", "the configuration `FILE`")
}

// replaceFile writes aside and renames, so that no reader sees half a file.
func replaceFile(path string, content []byte) error {
	return renameio.WriteFile(path, content, 0o666, renameio.WithTempDir(filepath.Dir(path)))
}
