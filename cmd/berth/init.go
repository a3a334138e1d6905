package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/authoring/starter"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/diagnostics/shell"
)

const nextCommands = `Decide the sample requests, and then start the daemon:

  cd %[1]s
  %[2]s check
  %[2]s schedule --candidates candidates.jsonl --requests requests.jsonl
  %[2]s serve

In another terminal, ask twice for all four GPUs. The second request waits until the first ends:

  %[2]s submit --id first --demand gpu=4
  %[2]s submit --id second --demand gpu=4
  %[2]s why second
  %[2]s cancel first
  %[2]s get requests

The web view is at http://localhost:7070/ui
`

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init DIR",
		Short: "Start a small project that runs at once",
		Long:  "Writes a berth.toml, the stock plugins that it names, and sample candidates and requests.\nIf DIR already has one of those files, nothing is written.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("want one folder, as in: berth init my-scheduler, or berth init . for this one")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			names, err := starter.Create(cmd.Context(), args[0], cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Created in %s:\n\n  %s\n\n", report.Safe(args[0]), strings.Join(names, "\n  "))
			_, err = fmt.Fprintf(cmd.OutOrStdout(), nextCommands, report.Safe(shell.Path(args[0])), report.Safe(shell.Path(ownCommand())))
			return failed(err)
		},
	}
}

// ownCommand returns what runs this very program from any folder: "berth" if the PATH leads to it, and otherwise its path.
func ownCommand() string {
	program, _ := os.Executable()
	onPath, _ := exec.LookPath("berth")
	own, _ := os.Stat(program)
	if found, err := os.Stat(onPath); err == nil && os.SameFile(own, found) {
		return "berth"
	}
	return cmp.Or(program, "berth")
}
