// Command placement measures how much work Berth's policies get onto the same hardware.
// docs/simulation.md has the method and the results. Run it in the folder bench, after make build:
//
//	go run ./placement devices FOLDER   # the folder has the CSV files of Alibaba's cluster-trace-gpu-v2023
//	go run ./placement speed FOLDER
//	go run ./placement gangs
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/berth-scheduler/berth"
)

var (
	seeds     = flag.Int("seeds", 10, "how many seeds to take the mean of")
	pluginDir = flag.String("plugins", "../bin/plugins", "the folder with the stock .wasm files")
)

func main() {
	flag.Parse()
	var err error
	switch command := flag.Arg(0); {
	case command == "devices" && flag.NArg() == 2:
		err = compareDevicePolicies(flag.Arg(1))
	case command == "speed" && flag.NArg() == 2:
		err = compareDeviceSpeed(flag.Arg(1))
	case command == "gangs" && flag.NArg() == 1:
		err = compareGangAlgorithms()
	default:
		err = errors.New("usage: placement [-seeds N] [-plugins FOLDER] devices FOLDER | speed FOLDER | gangs")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// withScheduler calls a function with a scheduler over some candidates. The profile is the body of its TOML table.
func withScheduler(profile string, seed int, candidates []berth.Candidate, use func(*berth.Scheduler) error) error {
	config, err := berth.ParseConfig(strings.NewReader("[profiles.default]\n"+profile), "berth.toml")
	if err != nil {
		return err
	}
	config.PluginDir = *pluginDir
	s, err := berth.New(context.Background(), config, berth.WithSeed(uint64(seed)), berth.WithBuiltin(bestFitPlugin()))
	if err != nil {
		return err
	}
	if err = s.Put(candidates...); err == nil {
		err = use(s)
	}
	return errors.Join(err, s.Close())
}

// place decides a request. A plugin that was skipped would spoil the measurement, so that is an error.
func place(s *berth.Scheduler, r berth.Request) ([]berth.Placement, error) {
	d, err := s.Schedule(context.Background(), r)
	if err == nil && len(d.Warnings) > 0 {
		err = errors.New(d.Warnings[0])
	}
	return d.Placements, err
}
