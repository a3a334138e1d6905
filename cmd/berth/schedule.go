package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/cli/progress"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/input"
)

// workload is the flags that name a configuration and what to run through it.
type workload struct {
	config, candidates, requests string
	seed                         uint64
}

func (w *workload) addFlags(cmd *cobra.Command) {
	configFlag(cmd, &w.config)
	inputFlag(cmd, &w.candidates, "candidates", "the candidates: a `FILE` of JSON Lines or one JSON array; - for standard input")
	inputFlag(cmd, &w.requests, "requests", "the requests: a `FILE` of the same form")
	cmd.Flags().Uint64Var(&w.seed, "seed", 0, "make random choices repeat: the same `N` gives the same run")
}

func (w *workload) check() error {
	switch {
	case w.candidates == "" || w.requests == "":
		return errors.New("both --candidates FILE and --requests FILE are needed")
	case w.candidates == input.Stdin && w.requests == input.Stdin:
		return errors.New("only one of --candidates and --requests can be standard input")
	}
	return nil
}

type scheduleFlags struct {
	workload
	profile               string
	json, explain, dryRun bool
}

func scheduleCommand() *cobra.Command {
	var f scheduleFlags
	cmd := &cobra.Command{
		Use:   "schedule -c FILE --candidates FILE --requests FILE",
		Short: "Decide requests in order, reserving as it goes",
		Args:  noArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.addFlags(cmd)
	cmd.Flags().StringVar(&f.profile, "profile", "", "the profile, by `NAME`, for requests that name none (default \"default\")")
	cmd.Flags().BoolVar(&f.json, "json", false, "print a decision a line, as JSON")
	cmd.Flags().BoolVar(&f.explain, "explain", false, "show how each candidate fared")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "reserve nothing, so that each request sees the same state")
	return cmd
}

func (f *scheduleFlags) run(cmd *cobra.Command) error {
	if err := f.check(); err != nil {
		return err
	}
	// All input is read first, so that a mistake on its last line prints no decision.
	config, configErr := input.Config(f.config)
	candidates, candidatesErr := input.File(f.candidates, cmd.InOrStdin(), input.Candidates)
	requests, requestsErr := input.File(f.requests, cmd.InOrStdin(), input.Requests)
	if err := errors.Join(configErr, candidatesErr, requestsErr); err != nil {
		return err
	}

	people := report.NewDecisions(cmd.OutOrStdout())
	// The files show one moment: no metric goes stale, and no lease ends, however slow the run.
	began := time.Now()
	options := []berth.Option{berth.WithLogger(logger(cmd)), berth.WithObserver(berth.Observer{Clamped: people.Clamped}), berth.WithClock(func() time.Time { return began })}
	options = append(options, berth.WithFetcher(newFetcher(cmd, config)))
	if cmd.Flag("seed").Changed {
		options = append(options, berth.WithSeed(f.seed))
	}
	s, err := berth.New(cmd.Context(), config, options...)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := s.Put(candidates...); err != nil {
		return err
	}
	if f.json {
		out := bufio.NewWriter(cmd.OutOrStdout())
		encoder := jsonEncoder(out)
		err := f.decideAll(cmd, s, requests, func(d berth.Decision) error { return encoder.Encode(d) })
		return failed(errors.Join(err, out.Flush()))
	}
	show := people.AddExplained
	if !f.explain {
		show = people.Add
	}
	deciding := time.Now()
	err = f.decideAll(cmd, s, requests, show)
	return failed(errors.Join(err, people.Close(time.Since(deciding), f.dryRun)))
}

func (f *scheduleFlags) decideAll(cmd *cobra.Command, s *berth.Scheduler, requests []input.TimedRequest, show func(berth.Decision) error) error {
	var options []engine.Option
	if f.explain {
		options = append(options, berth.Explain())
	}
	if f.dryRun {
		options = append(options, berth.DryRun())
	}
	screen := cmd.ErrOrStderr()
	if (f.json || f.explain) && progress.IsTerminal(cmd.OutOrStdout()) {
		screen = io.Discard // the decisions themselves show the progress
	}
	bar := progress.New(screen, "deciding", len(requests))
	defer bar.Clear()
	errs := 0
	for i, r := range requests {
		r.Profile = cmp.Or(r.Profile, f.profile)
		d, err := s.Schedule(cmd.Context(), r.Request, options...)
		if cmd.Context().Err() != nil {
			return fmt.Errorf("interrupted after %d of %d requests", i, len(requests))
		}
		if err != nil {
			errs++
		}
		if err := show(d); err != nil {
			return err
		}
		bar.Step()
	}
	if errs > 0 {
		return fmt.Errorf("%d of %s ended in an error", errs, report.Plural(len(requests), "decision"))
	}
	return nil
}

func jsonEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}
