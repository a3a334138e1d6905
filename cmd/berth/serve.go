package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/daemon"
)

func serveCommand() *cobra.Command {
	var path, format string
	cmd := &cobra.Command{
		Use:   "serve -c FILE",
		Short: "Run the daemon",
		Long:  "Runs the daemon until SIGINT or SIGTERM. It reloads when its files change, and on SIGHUP.",
		Args:  noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if format != "text" && format != "json" {
				return fmt.Errorf("--log-format is %q; want text or json", format)
			}
			hangups := make(chan os.Signal, 1)
			signal.Notify(hangups, syscall.SIGHUP)
			d, err := daemon.Start(cmd.Context(), path, logger(cmd))
			if err != nil {
				return err
			}
			return failed(d.Run(cmd.Context(), hangups))
		},
	}
	configFlag(cmd, &path)
	cmd.Flags().StringVar(&format, "log-format", "text", "text or json")
	return cmd
}
