package main

import (
	"bufio"
	"bytes"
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
	profiles    []string
	json, queue bool
	report      string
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
	cmd.Flags().BoolVar(&f.json, "json", false, "print the result as JSON")
	cmd.Flags().StringVar(&f.report, "report", "", "also write the result, with charts, to an HTML `FILE`")
	return cmd
}

func (f *simulateFlags) run(cmd *cobra.Command) error {
	config, configErr := input.Config(f.config)
	t, traceErr := f.readTrace(cmd.InOrStdin())
	if err := errors.Join(configErr, traceErr, f.checkReport()); err != nil {
		return err
	}
	if !cmd.Flag("seed").Changed {
		f.seed = uint64(rand.Uint32()) // short enough to type again
	}
	s, err := simulate.New(cmd.Context(), config, t, simulate.Options{
		Profiles: f.profiles, Seed: f.seed, Queue: f.queue, Logger: logger(cmd), Host: newHost(cmd, config.CacheDir),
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
	if info, err := os.Stat(filepath.Dir(f.report)); err != nil || !info.IsDir() {
		return fmt.Errorf("--report: there is no folder %s", filepath.Dir(f.report))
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
