package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/input"
)

// requestFlags say what berth submit submits: a file's requests, or one that the flags describe.
type requestFlags struct {
	file, spec     string
	request        berth.Request
	demand, labels []string
	preemptible    bool
}

// oneRequestFlags are the flags that cannot go with a file.
var oneRequestFlags = []string{"id", "demand", "count", "priority", "estimate", "ttl", "label", "spec", "preemptible"}

func (f *requestFlags) addFlags(cmd *cobra.Command) {
	flags, r := cmd.Flags(), &f.request
	flags.FuncP("file", "f", "the requests: a `FILE`, as in place of the argument; - for standard input", func(path string) error {
		if f.file != "" {
			return errors.New("submit takes one file")
		}
		f.file = path
		return nil
	})
	flags.StringVar(&r.ID, "id", "", "the `ID` of the one request that the flags describe")
	flags.StringVar(&r.Queue, "queue", "", "the queue, by `NAME`, for requests that name none (default \"default\")")
	flags.StringVar(&r.Profile, "profile", "", "the profile, by `NAME`, for requests that name none (default \"default\")")
	flags.StringArrayVar(&f.demand, "demand", nil, "what each member takes, as `RESOURCE=AMOUNT`; may be repeated, or have commas")
	flags.IntVar(&r.Count, "count", 1, "the number of members")
	flags.IntVar(&r.Priority, "priority", 0, "inside a queue, a higher one goes first")
	flags.DurationVar((*time.Duration)(&r.Estimate), "estimate", 0, "the longest that the work is expected to run, such as 2h")
	flags.DurationVar((*time.Duration)(&r.TTL), "ttl", 0, "make the reservation a lease of this length")
	flags.StringArrayVarP(&f.labels, "label", "l", nil, "a label, as `KEY=VALUE`; may be repeated")
	flags.StringVar(&f.spec, "spec", "", "settings for plugins, as a `JSON` object such as '{\"selector\": {\"zone\": \"a\"}}'")
	flags.BoolVar(&f.preemptible, "preemptible", true, "--preemptible=false exempts the work from preemption")
	completeFlag(cmd, "queue", completion(queueNames))
}

func (f *requestFlags) requests(cmd *cobra.Command, args []string) ([]berth.Request, error) {
	files := args
	if cmd.Flag("file").Changed {
		files = append(files, f.file)
	}
	given := slices.IndexFunc(oneRequestFlags, cmd.Flags().Changed)
	switch {
	case len(files) > 1:
		return nil, fmt.Errorf("submit takes one file, and got %d; join them with cat, or submit them one by one", len(files))
	case len(files) == 1 && given >= 0:
		return nil, fmt.Errorf("--%s describes one request, and cannot go with the file %.100q; put it in the file, or leave the file out", oneRequestFlags[given], files[0])
	case len(files) == 1:
		return f.fromFile(cmd, files[0])
	case given >= 0:
		r, err := f.fromFlags()
		return []berth.Request{r}, err
	case term.IsTerminal(int(os.Stdin.Fd())):
		return nil, errors.New("there is nothing to submit; give a FILE, or flags such as --id job-1 --demand gpu=8")
	}
	return f.fromFile(cmd, input.Stdin)
}

func (f *requestFlags) fromFile(cmd *cobra.Command, path string) ([]berth.Request, error) {
	timed, err := input.File(path, cmd.InOrStdin(), input.Requests)
	if err != nil {
		return nil, err
	}
	if len(timed) == 0 {
		return nil, errors.New("the input has no request; give a FILE that has one, or flags such as --id job-1 --demand gpu=8")
	}
	requests := make([]berth.Request, len(timed))
	for i, r := range timed {
		r.Queue, r.Profile = cmp.Or(r.Queue, f.request.Queue), cmp.Or(r.Profile, f.request.Profile)
		requests[i] = r.Request
	}
	return requests, nil
}

func (f *requestFlags) fromFlags() (r berth.Request, err error) {
	r = f.request
	switch {
	case r.ID == "":
		return r, errors.New("--id is missing; give the request an id of your choice")
	case r.Count < 1:
		return r, fmt.Errorf("--count is %d; want 1 to %d", r.Count, engine.MaxCount)
	case !f.preemptible:
		r.Preemptible = new(false)
	}
	if r.Labels, err = parsePairs("label", f.labels); err != nil {
		return r, err
	}
	if r.Demand, err = parseDemand(f.demand); err != nil {
		return r, err
	}
	if f.spec != "" {
		if r.Spec, err = input.Decode[map[string]json.RawMessage]([]byte(f.spec)); err != nil {
			return r, fmt.Errorf("--spec: %w", err)
		}
	}
	return r, r.Validate()
}

func parseDemand(values []string) (berth.Resources, error) {
	pairs, err := parsePairs("demand", values)
	if err != nil {
		return nil, fmt.Errorf("%w, as in --demand gpu=8", err)
	}
	demand := berth.Resources{}
	for _, resource := range slices.Sorted(maps.Keys(pairs)) {
		if demand[resource], err = berth.ParseAmount(pairs[resource]); err != nil {
			return nil, fmt.Errorf("--demand of %.60q: %w", resource, err)
		}
	}
	return demand, nil
}
