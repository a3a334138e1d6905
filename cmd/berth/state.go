package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/state/etcd"
	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/internal/state/transfer"
)

func stateCommand() *cobra.Command {
	return group("state", "Back up the daemon's state, or move it between berth.db and etcd", exportCommand(), importStateCommand())
}

func exportCommand() *cobra.Command {
	var path, output string
	cmd := &cobra.Command{
		Use:   "export -c FILE [-o BACKUP]",
		Short: "Write the state of a configuration's store to a backup",
		Long: "Writes the state in etcd or in state_dir, whichever the configuration names. The backup has the form of a berth.db.\n" +
			"Replicas may go on running. A daemon with a state_dir must be stopped; while it runs, use GET /v1/backup.",
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if output == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
				return errors.New("a backup is not text; give -o BACKUP, or redirect the output")
			}
			config, err := input.Config(path)
			if err != nil {
				return err
			}
			if output != "-" {
				if err := transfer.CheckReplaceable(output); err != nil {
					return err
				}
			}
			records, err := transfer.Export(cmd.Context(), config)
			if err != nil {
				return failedIfUnreachable(err)
			}
			if err := writeBackup(cmd.OutOrStdout(), output, records); err != nil {
				return failed(err)
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "exported the state (%s)\n", records.Summary())
			return nil
		},
	}
	configFlag(cmd, &path)
	cmd.Flags().StringVarP(&output, "output", "o", "-", "the `BACKUP` file to write, which may replace an earlier backup; - is standard output")
	return cmd
}

func writeBackup(stdout io.Writer, path string, records store.Records) error {
	if path == "-" {
		return store.WriteBackup(stdout, records, store.Format2, "")
	}
	var backup bytes.Buffer
	if err := store.WriteBackup(&backup, records, store.Format2, filepath.Dir(path)); err != nil {
		return err
	}
	return renameio.WriteFile(path, backup.Bytes(), 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

func importStateCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "import -c FILE BACKUP",
		Short: "Fill a configuration's store, which must be empty, from a backup",
		Long: "Fills etcd or state_dir, whichever the configuration names, with all of a backup or none of it.\n" +
			"BACKUP comes from berth state export or GET /v1/backup, or is the berth.db of a daemon that has stopped. - is standard input.\n" +
			"No daemon may be running on the store.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("want one backup, or - for standard input; use: berth state %s", cmd.Use)
			}
			config, err := input.Config(path)
			if err != nil {
				return err
			}
			records, err := transfer.ReadBackup(args[0], cmd.InOrStdin())
			if err != nil {
				return err
			}
			if err := transfer.Import(cmd.Context(), config, records, logger(cmd)); err != nil {
				return failedIfUnreachable(err)
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "imported the state (%s)\n", records.Summary())
			return nil
		},
	}
	configFlag(cmd, &path)
	return cmd
}

func failedIfUnreachable(err error) error {
	if errors.Is(err, etcd.ErrUnreachable) {
		return failed(err)
	}
	return err
}
