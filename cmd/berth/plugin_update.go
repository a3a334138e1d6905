package main

import (
	"bufio"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/authoring/scaffold"
	"github.com/berth-scheduler/berth/internal/cli/report"
)

func updateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "update [DIR]",
		Short: "Bring a plugin's copy of the SDK up to date",
		Long: "Replaces the copy of the SDK in DIR, or else in the current folder, with the SDK of this program.\n" +
			"The copy is the folder berth-sdk, or berth.h in C. Your other files are not touched.\n" +
			"If you have edited a file of the SDK, your version is moved to the folder .berth-backup.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := "."
			if len(args) > 0 {
				dir = filepath.Clean(args[0])
			}
			sdk, err := scaffold.FindSDK(cmd.Context(), dir)
			if err != nil {
				return err
			}
			update, err := sdk.Update()
			if err != nil {
				return failed(fmt.Errorf("%s was not updated: %w", sdk.Path(), err))
			}
			return failed(printUpdate(cmd.OutOrStdout(), sdk, update))
		},
	}
}

func printUpdate(w io.Writer, sdk scaffold.SDKCopy, u scaffold.Update) error {
	out := bufio.NewWriter(w)
	if u.IsEmpty() {
		fmt.Fprintf(out, "%s is up to date.\n", report.Safe(sdk.Path()))
		return out.Flush()
	}
	fmt.Fprintf(out, "Updated %s: %s changed, %d added, %d removed.\n",
		report.Safe(sdk.Path()), report.Plural(len(u.Changed), "file"), len(u.Added), len(u.Removed))
	printNames(out, "These files were not as Berth wrote them. Your versions are now in "+report.Safe(u.Backup)+", and are no longer built:", u.Edited)
	printNames(out, "These are not part of the SDK, and were left alone:", u.Own)

	fmt.Fprint(out, "\nIn the plugin's folder, run:\n\n")
	if sdk.Language == "go" && exists(filepath.Join(sdk.Dir, "vendor", "modules.txt")) {
		fmt.Fprintln(out, "  go mod vendor") // or else Go goes on building the old SDK, from there
	}
	fmt.Fprintf(out, "  berth plugin build .\n  %s\n\n", scaffold.Plugin{Language: sdk.Language}.TestCommand())
	fmt.Fprintln(out, "An older Berth may refuse the new build, so upgrade your daemons first.")
	return out.Flush()
}

func printNames(w io.Writer, heading string, names []string) {
	if len(names) > 0 {
		fmt.Fprintf(w, "\n%s\n", heading)
	}
	for _, name := range names {
		fmt.Fprintf(w, "  %s\n", report.Safe(name))
	}
}
