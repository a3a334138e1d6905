package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/cli/client"
	"github.com/berth-scheduler/berth/internal/cli/report"
)

// This file has the small commands that change something in a daemon.

func cancelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "cancel ID...", Short: "End requests, whether they wait or run",
		Args: idArgs(true), ValidArgsFunction: completion(idsOf(client.AllRequests)),
	}
	type cancelled struct {
		ID        string `json:"id"`
		Cancelled bool   `json:"cancelled"`
	}
	return callsDaemon(cmd, callTimeout, func(ctx context.Context, r remote, ids []string) error {
		return forEach(ids, func(id string) error {
			if err := r.Cancel(ctx, id); err != nil {
				return err
			}
			return show(r, cancelled{id, true}, func(w io.Writer) error {
				_, err := fmt.Fprintf(w, "%s: cancelled\n", report.Safe(id))
				return err
			})
		})
	})
}

func cordonCommand() *cobra.Command {
	return setsCordon(&cobra.Command{Use: "cordon ID...", Short: "Keep new work off candidates"}, true)
}

func uncordonCommand() *cobra.Command {
	return setsCordon(&cobra.Command{Use: "uncordon ID...", Short: "Let new work on candidates again"}, false)
}

func setsCordon(cmd *cobra.Command, cordoned bool) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = idArgs(true), completion(idsOf(client.AllCandidates))
	return callsDaemon(cmd, callTimeout, func(ctx context.Context, r remote, ids []string) error {
		return forEach(ids, func(id string) error {
			candidate, err := r.SetCordoned(ctx, id, cordoned)
			if err != nil {
				return err
			}
			return show(r, candidate, func(w io.Writer) error { return report.Cordoned(w, candidate.Value) })
		})
	})
}

func reloadCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "reload", Short: "Have a daemon read its configuration and plugins again", Args: noArgs}
	return callsDaemon(cmd, loadTimeout, func(ctx context.Context, r remote, _ []string) error {
		outcome, err := r.Reload(ctx)
		if err != nil {
			return err
		}
		return show(r, outcome, func(w io.Writer) error { return report.Reloaded(w, outcome.Value) })
	})
}
