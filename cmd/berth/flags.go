package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/cli/report"
)

// inputFlag defines a flag that names a file of records. Giving it twice would drop
// a file unseen, so that gets a warning. It is no error, as scripts override their own defaults.
func inputFlag(cmd *cobra.Command, path *string, name, usage string) {
	cmd.Flags().Func(name, usage, func(next string) error {
		if *path != "" && *path != next {
			fmt.Fprintf(cmd.ErrOrStderr(), "berth: warning: --%s is given more than once and takes one file, so %s is not read\n", name, report.Safe(*path))
		}
		*path = next
		return nil
	})
}
