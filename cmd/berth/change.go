package main

import (
	"context"
	"errors"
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

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rollback", Short: "Go back to the last good plugins, on all replicas", Args: noArgs}
	from := cmd.Flags().String("from", "", "roll back only the daemon that is called, and only from this `VERSION`, as berth get plugins shows it")
	undo := cmd.Flags().Bool("undo", false, "end the rollback of the daemon that is called, and load the plugins in its files")
	cmd.MarkFlagsMutuallyExclusive("from", "undo")
	return callsDaemon(cmd, loadTimeout, func(ctx context.Context, r remote, _ []string) error {
		if cmd.Flag("from").Changed && *from == "" {
			return errors.New("--from is empty; give a version, or leave the flag out")
		}
		if *undo {
			outcome, err := r.UndoRollback(ctx)
			if err != nil {
				return err
			}
			return show(r, outcome, func(w io.Writer) error { return report.Reloaded(w, outcome.Value) })
		}
		outcome, err := r.RollBack(ctx, *from)
		if err != nil {
			return err
		}
		errs := []error{show(r, outcome, func(w io.Writer) error { return report.RolledBack(w, outcome.Value) })}
		for _, other := range outcome.Value.Replicas {
			if other.Error != "" {
				errs = append(errs, fmt.Errorf("the replica %s was not rolled back (%s); see with berth get replicas whether it differs from the leader", other.URL, other.Error))
			}
		}
		return failed(errors.Join(errs...))
	})
}
