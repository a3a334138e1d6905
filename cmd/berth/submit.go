package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/cli/client"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/queue"
)

type submitFlags struct {
	requestFlags
	wait        bool
	waitTimeout time.Duration
}

func submitCommand() *cobra.Command {
	var f submitFlags
	cmd := &cobra.Command{
		Use:   "submit [FILE]",
		Short: "Submit requests to a daemon's queue",
		Long: "Submits the requests of a file or of standard input, in order. The file has JSON Lines, one JSON array or one object.\n" +
			"With --id, it submits one request that the flags describe. It is safe to repeat until the requests have ended.",
		Example: "  berth submit --id train --queue vision --count 4 --demand gpu=8,memory=256Gi --estimate 2h --wait\n" +
			"  berth submit requests.jsonl",
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}
	f.addFlags(cmd)
	cmd.Flags().BoolVar(&f.wait, "wait", false, "return only when every request has been placed")
	cmd.Flags().DurationVar(&f.waitTimeout, "wait-timeout", 0, "wait as with --wait, but at most so long; the requests then stay in the queue")
	return callsDaemon(cmd, callTimeout, f.run)
}

func (f *submitFlags) run(ctx context.Context, r remote, args []string) error {
	if r.cmd.Flag("wait-timeout").Changed && f.waitTimeout <= 0 {
		return fmt.Errorf("--wait-timeout is %v; want more than 0, such as 10m", f.waitTimeout)
	}
	f.wait = f.wait || f.waitTimeout > 0
	// All input is read first, so that a mistake on its last line submits nothing.
	requests, err := f.requests(r.cmd, args)
	if err != nil {
		return err
	}
	var waiting []string
	err = forEach(requests, func(request berth.Request) error {
		status, err := r.Submit(ctx, request)
		if client.IsAboutItem(err) {
			return fmt.Errorf("%.100q is not submitted: %w", request.ID, err)
		} else if err != nil {
			return err
		}
		for _, warning := range status.Value.Warnings {
			r.notice("warning: %s: %s", request.ID, warning)
		}
		if f.wait && status.Value.State == queue.StateWaiting {
			waiting = append(waiting, request.ID)
			if r.json { // a script gets one line for each request, with its last state
				return nil
			}
		}
		return showSubmitted(r, status)
	})
	if err != nil {
		return err
	}
	return f.await(ctx, r, waiting)
}

func showSubmitted(r remote, status client.Item[queue.Status]) error {
	return show(r, status, func(w io.Writer) error { return report.Submitted(w, status.Value) })
}

// await shows each request as it is placed. It watches many at once, because one may be placed and end while an earlier one still waits.
func (f *submitFlags) await(ctx context.Context, r remote, ids []string) error {
	const maxConnections = 200
	if f.waitTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.waitTimeout)
		defer cancel()
	}
	var outage sync.Once
	onOutage := func() { outage.Do(func() { r.notice("lost the connection to %s; trying again", r.Server()) }) }
	var mu sync.Mutex
	var ended []error
	left := len(ids)
	watchers, watching := errgroup.WithContext(ctx)
	watchers.SetLimit(maxConnections)
	for _, id := range ids {
		watchers.Go(func() error {
			status, err := r.Wait(watching, id, onOutage)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case client.IsNotFound(err):
				left, ended = left-1, append(ended, failed(fmt.Errorf("%.100q ended before it was seen to be placed; it may have been cancelled", id)))
				return nil
			case err != nil:
				return err
			}
			left--
			return showSubmitted(r, status)
		})
	}
	err := watchers.Wait()
	if err != nil && ctx.Err() != nil {
		err = failed(fmt.Errorf("stopped waiting, with %s still in the queue; see berth why ID, or withdraw with berth cancel ID", report.Plural(left, "request")))
	}
	return errors.Join(append(ended, err)...)
}
