package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/input/trace"
)

const (
	withDevices = `filters = [{ plugin = "label-selector" }, { plugin = "devices" }]
		scorers = [{ plugin = "devices" }]`
	// With a mix in which no task takes a GPU, the allocator gives the fullest GPU that fits.
	withBestFit = `filters = [{ plugin = "label-selector" }, { plugin = "devices", config = { mix = [{}] } }]
		scorers = [{ plugin = "builtin:best-fit" }]`
	withMostAllocated = `filters = [{ plugin = "label-selector" }]
		scorers = [{ plugin = "most-allocated" }]`
)

// A workload is one of the trace's task lists, and its nodes with GPUs.
type workload struct {
	nodes []berth.Candidate
	tasks []berth.Request
}

func readWorkload(folder, list string, options trace.AlibabaOptions) (w workload, err error) {
	if w.nodes, err = readList(filepath.Join(folder, "openb_node_list_gpu_node.csv"), options, input.Candidates); err != nil {
		return w, err
	}
	tasks, err := readList(filepath.Join(folder, "openb_pod_list_"+list+".csv"), options, input.Requests)
	for _, task := range tasks {
		w.tasks = append(w.tasks, task.Request)
	}
	return w, err
}

func readList[T berth.Candidate | input.TimedRequest](path string, options trace.AlibabaOptions, parse func(io.Reader) ([]T, error)) ([]T, error) {
	csv, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	lines, err := trace.Alibaba(bytes.NewReader(csv), "", options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return parse(bytes.NewReader(lines))
}

// gpusIn adds up the GPUs among some resources, in thousandths.
func gpusIn(resources berth.Resources) (milli int64) {
	for name, amount := range resources {
		if strings.HasPrefix(name, "gpu") {
			milli += amount.Milli()
		}
	}
	return milli
}

func gpusAskedBy(task berth.Request) int64 {
	var devices berth.Resources
	_ = json.Unmarshal(task.Spec["devices"], &devices) // it fails only for a task that wants none
	return gpusIn(devices)
}

func (w workload) gpus() (milli int64) {
	for _, node := range w.nodes {
		milli += gpusIn(node.Capacity)
	}
	return milli
}

// resampled adds tasks that are drawn again at random, or drops some, until they ask for 130% of the GPUs. It shuffles them.
func (w workload) resampled(seed int) []berth.Request {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	tasks, missing := slices.Clone(w.tasks), w.gpus()*130/100
	for _, task := range tasks {
		missing -= gpusAskedBy(task)
	}
	for missing < 0 {
		i := random.IntN(len(tasks))
		missing += gpusAskedBy(tasks[i])
		tasks = slices.Delete(tasks, i, i+1)
	}
	for {
		task := w.tasks[random.IntN(len(w.tasks))]
		if missing -= gpusAskedBy(task); missing < 0 {
			break
		}
		tasks = append(tasks, task)
	}
	random.Shuffle(len(tasks), func(i, j int) { tasks[i], tasks[j] = tasks[j], tasks[i] })
	for i := range tasks {
		tasks[i].ID = fmt.Sprint("task-", i)
	}
	return tasks
}

// allocated places the tasks, and returns the percentage of the GPUs that they hold in the end.
// It keeps its own books, to check that no device is overbooked and that each task got what it asked for.
func (w workload) allocated(profile string, seed int) (percent float64, err error) {
	taken, all := map[[2]string]int64{}, int64(0)
	err = withScheduler(profile, seed, w.nodes, func(s *berth.Scheduler) error {
		for _, task := range w.resampled(seed) {
			placements, err := place(s, task)
			if err != nil {
				return err
			}
			for _, p := range placements {
				given := p.Allocations["gpu"].Demand
				if gpusIn(given) != gpusAskedBy(task) {
					return fmt.Errorf("%s asked for %s and got %v", task.ID, task.Spec["devices"], given)
				}
				for device, amount := range given {
					key := [2]string{p.Candidate, device}
					if taken[key] += amount.Milli(); taken[key] > 1000 {
						return fmt.Errorf("%s of %s is overbooked", device, p.Candidate)
					}
				}
				all += gpusIn(given)
			}
		}
		return nil
	})
	return 100 * float64(all) / float64(w.gpus()), err
}

func compareDevicePolicies(folder string) error {
	fmt.Printf("%-12s %-24s %s\n", "task list", "best fit", "devices")
	for _, list := range []string{"default", "gpushare60", "gpuspec33", "multigpu40", "cpu250"} {
		w, err := readWorkload(folder, list, trace.AlibabaOptions{Devices: true})
		if err != nil {
			return err
		}
		fmt.Printf("%-12s", list)
		for _, profile := range []string{withBestFit, withDevices} {
			percents, sum := make([]float64, *seeds), 0.0
			for seed := range percents {
				if percents[seed], err = w.allocated(profile, seed); err != nil {
					return err
				}
				sum += percents[seed]
			}
			fmt.Printf(" %.2f (%.2f to %.2f)  ", sum/float64(*seeds), slices.Min(percents), slices.Max(percents))
		}
		fmt.Println()
	}
	return nil
}

// compareDeviceSpeed times the same 10,000 tasks with each GPU as a device, and with a node's GPUs as one amount.
func compareDeviceSpeed(folder string) error {
	const tasks = 10_000
	var took [2]time.Duration
	for seed := range *seeds {
		for side, profile := range []string{withMostAllocated, withDevices} {
			w, err := readWorkload(folder, "default", trace.AlibabaOptions{Devices: profile == withDevices})
			if err != nil {
				return err
			}
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			err = withScheduler(profile, seed, w.nodes, func(s *berth.Scheduler) (err error) {
				began := time.Now()
				for i := 0; i < tasks && err == nil; i++ {
					task := w.tasks[random.IntN(len(w.tasks))]
					task.ID = fmt.Sprint("task-", i)
					_, err = place(s, task)
				}
				took[side] += time.Since(began) / time.Duration(*seeds)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	fmt.Printf("most-allocated %.2f s, devices %.2f s: %.1f times as long\n", took[0].Seconds(), took[1].Seconds(), took[1].Seconds()/took[0].Seconds())
	return nil
}
