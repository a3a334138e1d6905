package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/cli/client"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/queue"
)

type eventsFlags struct {
	after          uint64
	queue, request string
	skipGaps       bool
}

func eventsCommand() *cobra.Command {
	var f eventsFlags
	cmd := &cobra.Command{
		Use:   "events",
		Short: "Follow a daemon's events",
		Long:  "Prints a daemon's events until it is interrupted. If the connection breaks, it goes on after the last event that it got.",
		Args:  noArgs,
	}
	cmd.Flags().Uint64Var(&f.after, "after", 0, "begin after the event with the number `SEQ`, in place of now")
	cmd.Flags().StringVar(&f.queue, "queue", "", "only the events of the queue of this `NAME`, and of those below it")
	cmd.Flags().StringVar(&f.request, "request", "", "only the events of the request with this `ID`")
	cmd.Flags().BoolVar(&f.skipGaps, "skip-gaps", false, "if the daemon no longer has the next event, warn and go on from now")
	completeFlag(cmd, "queue", completion(queueNames))
	completeFlag(cmd, "request", completion(idsOf(client.AllRequests)))
	return callsDaemon(cmd, callTimeout, f.run)
}

func (f *eventsFlags) run(ctx context.Context, r remote, _ []string) error {
	follower, err := f.follower(ctx, r)
	if err != nil {
		return err
	}
	for {
		switch err := r.Follow(ctx, follower); {
		case errors.Is(err, context.Canceled): // an interrupt is the usual way to end
			return nil
		case !client.IsGone(err) || follower.After == nil:
			return err
		case !f.skipGaps:
			return failed(fmt.Errorf("cannot go on after event %d, because %w. To begin again from now, add --skip-gaps; to get what is kept, give --after that number", *follower.After, err))
		}
		r.notice("warning: the events after %d are no longer kept, so the next ones are from now; berth get requests shows what has changed", *follower.After)
		follower.After = nil
	}
}

func (f *eventsFlags) follower(ctx context.Context, r remote) (*client.Follower, error) {
	isInQueue, err := r.QueuesUnder(ctx, f.queue)
	if err != nil {
		return nil, err
	}
	hasConnected := false
	follower := &client.Follower{
		Lost: func() { r.notice("lost the connection to %s; trying again", r.Server()) },
		Connected: func() {
			if hasConnected {
				r.notice("connected again")
			} else if !r.json {
				report.EventHeader(r.cmd.OutOrStdout())
			}
			hasConnected = true
		},
		Event: func(item client.Item[queue.Event]) error {
			e := item.Value
			if e.Kind == queue.EventReloaded { // the tree of queues may have changed
				if latest, err := r.QueuesUnder(ctx, f.queue); err == nil {
					isInQueue = latest
				}
			}
			if !isInQueue(e.Queue) || f.request != "" && e.Request != f.request {
				return nil
			}
			return show(r, item, func(w io.Writer) error { return report.Event(w, e) })
		},
	}
	if r.cmd.Flag("after").Changed {
		follower.After = &f.after
	}
	return follower, nil
}
