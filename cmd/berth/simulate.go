package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/cli/progress"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/input/trace"
	"github.com/berth-scheduler/berth/internal/simulate"
	"github.com/berth-scheduler/berth/internal/state/decisionlog"
)

type simulateFlags struct {
	workload
	profiles                []string
	json, queue             bool
	report, events, against string
}

func simulateCommand() *cobra.Command {
	var f simulateFlags
	cmd := &cobra.Command{
		Use:   "simulate -c FILE --candidates FILE --requests FILE --profile A --profile B",
		Short: "Replay a trace under each of some profiles, and compare them",
		Long: "Replay a trace under each of some profiles, and compare them.\n\n" +
			"A request may have \"at\" and \"duration\", in seconds. A daemon's decision log\nis given as --requests, and needs no --candidates.",
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.addFlags(cmd)
	cmd.Flags().StringArrayVar(&f.profiles, "profile", []string{engine.DefaultProfile}, "a profile to replay, by `NAME`; repeat it, with today's policy first")
	cmd.Flags().BoolVar(&f.queue, "queue", false, "let a request that doesn't fit wait for room")
	cmd.Flags().StringVar(&f.against, "against", "", "compare with the whole configuration in another TOML `FILE`")
	cmd.Flags().StringVar(&f.events, "events", "", "with --queue, also write the events to a `FILE`, as JSON Lines")
	cmd.Flags().BoolVar(&f.json, "json", false, "print the result as JSON")
	cmd.Flags().StringVar(&f.report, "report", "", "also write the result, with charts, to an HTML `FILE`")
	return cmd
}

func (f *simulateFlags) run(cmd *cobra.Command) error {
	config, configErr := input.Config(f.config)
	t, traceErr := f.readTrace(cmd.InOrStdin())
	against, againstErr := f.readAgainst()
	if err := errors.Join(configErr, traceErr, againstErr, f.checkReport(), f.checkEvents()); err != nil {
		return err
	}
	if !f.queue && (config.Queueing != nil || against != nil && against.Config.Queueing != nil) {
		logger(cmd).Warn("[queueing] has no effect without --queue")
	}
	if !cmd.Flag("seed").Changed {
		f.seed = uint64(rand.Uint32()) // short enough to type again
	}
	s, err := simulate.New(cmd.Context(), config, t, simulate.Options{
		Profiles: f.profiles, Seed: f.seed, Queue: f.queue, Events: f.events != "", Against: against,
		Logger: logger(cmd), Host: newHost(cmd, config.CacheDir), Fetcher: newFetcher(cmd, config),
	})
	if err != nil {
		return err
	}
	defer s.Close()
	bar := progress.New(cmd.ErrOrStderr(), "replaying", s.Steps())
	result, err := s.Run(cmd.Context(), bar.Step)
	if bar.Clear(); cmd.Context().Err() != nil {
		return errors.New("interrupted")
	} else if err != nil {
		return err
	}
	return failed(f.show(cmd.OutOrStdout(), result))
}

func (f *simulateFlags) readAgainst() (*simulate.Against, error) {
	if f.against == "" {
		return nil, nil
	}
	if len(f.profiles) > 2 {
		return nil, errors.New("with --against, give one --profile for both files, or one for each")
	}
	config, err := input.Config(f.against)
	names := [2]string{filepath.Base(f.config), filepath.Base(f.against)}
	if names[0] == names[1] {
		names = [2]string{f.config, f.against}
	}
	return &simulate.Against{Config: config, Names: names}, err
}

func (f *simulateFlags) readTrace(stdin io.Reader) (trace.Trace, error) {
	if f.requests == "" {
		return trace.Trace{}, errors.New("--requests FILE is needed, and --candidates FILE unless that is a decision log")
	}
	t, err := input.File(f.requests, stdin, func(r io.Reader) (trace.Trace, error) {
		text := bufio.NewReader(input.AsText(r))
		if decisionlog.Is(text) {
			return decisionlog.Read(text)
		}
		requests, err := input.Requests(text)
		return trace.FromRequests(requests), err
	})
	if err != nil || t.Log != nil && (f.candidates == "" || f.candidates == f.requests) {
		return t, err
	}
	if len(t.Events) == 0 {
		return t, fmt.Errorf("%s has no requests, so there is nothing to replay", f.requests)
	}
	if err := f.check(); err != nil {
		return t, err
	}
	candidates, err := input.File(f.candidates, stdin, input.Candidates)
	return t.WithCandidates(candidates), err
}

// checkReport finds before a long run what would otherwise spoil it, or overwrite a file of another kind.
func (f *simulateFlags) checkReport() error {
	if f.report == "" {
		return nil
	}
	if extension := strings.ToLower(filepath.Ext(f.report)); extension != ".html" && extension != ".htm" {
		return fmt.Errorf("--report is %q; want a file such as report.html", f.report)
	}
	return checkFolderOf("--report", f.report)
}

func (f *simulateFlags) checkEvents() error {
	if f.events == "" {
		return nil
	}
	if !f.queue {
		return errors.New("--events needs --queue, because the events are the queue's")
	}
	if f.events == "-" {
		return errors.New("--events needs a file, because the result goes to standard output")
	}
	if target, err := os.Stat(f.events); err == nil {
		for _, path := range []string{f.config, f.against, f.candidates, f.requests} {
			if read, err := os.Stat(path); err == nil && os.SameFile(target, read) {
				return fmt.Errorf("--events would overwrite %s, which this command reads; name another file", path)
			}
		}
	}
	return checkFolderOf("--events", f.events)
}

func checkFolderOf(flag, path string) error {
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return fmt.Errorf("%s: there is no folder %s", flag, filepath.Dir(path))
	}
	return nil
}

func (f *simulateFlags) show(w io.Writer, result simulate.Result) (err error) {
	if f.json {
		err = jsonEncoder(w).Encode(result)
	} else {
		err = report.Simulation(w, result)
	}
	if f.report != "" {
		err = errors.Join(err, writeReport(f.report, result))
	}
	if f.events != "" {
		err = errors.Join(err, writeEvents(f.events, result))
	}
	for _, p := range result.Profiles {
		if p.Errors > 0 {
			err = errors.Join(err, fmt.Errorf("under %s, %s ended in an error", p.Profile, report.Plural(p.Errors, "decision")))
		}
	}
	return err
}

func writeReport(path string, result simulate.Result) error {
	var page bytes.Buffer
	if err := report.Page(&page, result, versionLine()); err != nil {
		return err
	}
	return replaceFile(path, page.Bytes())
}

// writeEvents writes in place, so that the path may be a pipe.
func writeEvents(path string, result simulate.Result) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	for _, p := range result.Profiles {
		_, writeErr := file.Write(p.Events)
		err = cmp.Or(err, writeErr)
	}
	return cmp.Or(err, file.Close())
}
