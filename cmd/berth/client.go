package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/cli/client"
	"github.com/berth-scheduler/berth/internal/cli/report"
)

// This file has what all commands that call a daemon share.

const (
	callTimeout = 15 * time.Second
	// loadTimeout is for a call during which the daemon may compile plugins.
	loadTimeout = 5 * time.Minute
)

func clientCommands() []*cobra.Command {
	return []*cobra.Command{
		statusCommand(), getCommand(), whyCommand(), submitCommand(), cancelCommand(), eventsCommand(),
		cordonCommand(), uncordonCommand(), reloadCommand(), rollbackCommand(),
	}
}

// A remote is a command's way to the daemon, and to its own output.
type remote struct {
	*client.Client
	cmd  *cobra.Command
	json bool
}

// callsDaemon gives a command the flags that name a daemon, and has it run with a client for that daemon.
func callsDaemon(cmd *cobra.Command, timeout time.Duration, run func(ctx context.Context, r remote, args []string) error) *cobra.Command {
	flags := cmd.Flags()
	flags.String("server", "", "the daemon's `ADDRESS`: HOST:PORT or a URL (default $BERTH_SERVER, or "+client.DefaultServer+")")
	flags.String("token-file", "", "a `FILE` that holds the token (default $BERTH_TOKEN_FILE)")
	flags.String("ca-file", "", "a PEM `FILE` of the authorities to trust, in place of the system's (default $BERTH_CA_FILE)")
	flags.DurationVar(&timeout, "timeout", timeout, "how long each call of the daemon may take")
	asJSON := flags.Bool("json", false, "print JSON, in the shapes of the HTTP API")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := connect(cmd, timeout)
		if err != nil {
			return err
		}
		err = run(cmd.Context(), remote{c, cmd, *asJSON}, args)
		if client.IsTemporary(err) {
			return failed(err)
		}
		return err
	}
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	return cmd
}

func connect(cmd *cobra.Command, timeout time.Duration) (*client.Client, error) {
	setting := func(flag, variable string) string {
		if f := cmd.Flag(flag); f.Changed {
			return f.Value.String()
		}
		return os.Getenv(variable)
	}
	server := setting("server", "BERTH_SERVER")
	if !cmd.Flag("server").Changed { // an empty --server is a script's mistake, and must not reach another daemon
		server = cmp.Or(server, client.DefaultServer)
	}
	return client.New(client.Settings{
		Server: server, TokenFile: setting("token-file", "BERTH_TOKEN_FILE"), CAFile: setting("ca-file", "BERTH_CA_FILE"), Timeout: timeout,
	})
}

// show prints an answer: as one line of JSON, or for people.
func show[T any](r remote, answer T, forPeople func(io.Writer) error) error {
	if r.json {
		return failed(jsonEncoder(r.cmd.OutOrStdout()).Encode(answer))
	}
	return failed(forPeople(r.cmd.OutOrStdout()))
}

// notice prints a line that is not part of the result.
func (r remote) notice(format string, args ...any) {
	fmt.Fprintln(r.cmd.ErrOrStderr(), "berth:", report.Safe(fmt.Sprintf(format, args...)))
}

// forEach goes on after the daemon has refused one item, and stops at any other error. It returns all the errors.
func forEach[T any](items []T, do func(T) error) error {
	var errs []error
	for i, item := range items {
		err := do(item)
		switch {
		case err == nil:
		case client.IsAboutItem(err):
			errs = append(errs, err)
		default:
			if i > 0 {
				err = fmt.Errorf("stopped after %d of %d: %w", i, len(items), err)
			}
			if client.IsTemporary(err) { // the exit status must tell of this error, and not of an earlier one
				err = failed(err)
			}
			return errors.Join(append(errs, err)...)
		}
	}
	return errors.Join(errs...)
}

// idArgs checks that a command has one id, or with many, at least one.
func idArgs(many bool) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		problem := ""
		switch {
		case len(args) == 0:
			problem = "the id is missing"
		case len(args) > 1 && !many:
			problem = fmt.Sprintf("there are %d ids", len(args))
		case slices.Contains(args, ""):
			problem = "an id is empty"
		default:
			return nil
		}
		return fmt.Errorf("%s; use: berth %s", problem, cmd.Use)
	}
}
