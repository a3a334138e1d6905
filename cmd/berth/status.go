package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/cli/client"
	"github.com/berth-scheduler/berth/internal/cli/report"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a daemon's resources, queues, plugins and replicas",
		Long: "Shows a daemon's resources, queues, plugins and replicas, with any problems first.\n" +
			"The exit status is 1 if the daemon is down or not ready, or if it fails to give a part.",
		Args: noArgs,
	}
	strict := cmd.Flags().Bool("strict", false, "exit with 1 for any problem, such as a failing plugin")
	return callsDaemon(cmd, callTimeout, func(ctx context.Context, r remote, _ []string) error {
		s, err := r.Status(ctx)
		if err != nil {
			return err
		}
		if err := show(r, s, func(w io.Writer) error { return report.Status(w, s) }); err != nil {
			return err
		}
		switch {
		case !s.Ready:
			return failed(errors.New("the daemon is not ready; see its log, or ask another replica with --server"))
		case len(s.Failed) > 0:
			return failed(fmt.Errorf("the status lacks these parts: %s; try again", strings.Join(s.Failed, ", ")))
		case *strict && len(s.Problems) > 0:
			return failed(fmt.Errorf("the daemon has %s", report.Plural(len(s.Problems), "problem")))
		}
		return nil
	})
}

func whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why ID",
		Short: "Say what a request waits for, and who is ahead of it",
		Args:  idArgs(false),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return completion(idsOf(client.AllRequests))(cmd, args, prefix)
		},
	}
	return callsDaemon(cmd, callTimeout, func(ctx context.Context, r remote, args []string) error {
		why, err := r.Why(ctx, args[0])
		if err != nil {
			return err
		}
		return show(r, why, func(w io.Writer) error { return report.Why(w, why) })
	})
}
