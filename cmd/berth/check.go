package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/daemon"
	"github.com/berth-scheduler/berth/internal/input"
)

func checkCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "check -c FILE",
		Short: "Load a configuration and every plugin, and report all that is wrong",
		Args:  noArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return check(cmd, path) },
	}
	configFlag(cmd, &path)
	return cmd
}

func check(cmd *cobra.Command, path string) error {
	// What could be read is loaded even so, to find its faults in the same run.
	config, readErr := input.Config(path)
	s, err := berth.New(cmd.Context(), config, berth.WithLogger(logger(cmd)), berth.WithFetcher(newFetcher(cmd, config)))
	if err == nil {
		defer s.Close()
	}
	if err := errors.Join(readErr, err, checkServer(path, config)); err != nil {
		return err
	}
	if len(config.Profiles) == 0 {
		logger(cmd).Warn("the file has no profile, so no request can be placed, and a running daemon refuses to reload it")
	}
	plugins := s.Plugins()
	if len(plugins) > 0 {
		if err := report.Loaded(cmd.OutOrStdout(), plugins); err != nil {
			return failed(err)
		}
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: %s, %s\n", report.Safe(path), report.Plural(len(config.Profiles), "profile"), report.Plural(len(plugins), "plugin"))
	return failed(err)
}

func checkServer(path string, config berth.Config) error {
	if config.Server == (berth.ServerConfig{}) { // the file could not be opened
		return nil
	}
	return daemon.Check(path, config)
}
