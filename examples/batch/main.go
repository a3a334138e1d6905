// Command batch runs local commands in the order that Berth's queue decides, and stops one that is preempted.
//
//	cd examples/batch && go run . berth.toml jobs.jsonl
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue"
)

const (
	slots = 2
	// killAfter is how long a command may ignore SIGTERM. It is less than the grace in berth.toml, so two commands never share a slot.
	killAfter = 2 * time.Second
)

// A job is a request, and what to run for it.
type job struct {
	berth.Request
	Command []string `json:"command"`
	// After delays the submission.
	After berth.Duration `json:"after"`
}

type runner struct {
	scheduler *berth.Scheduler
	queue     *berth.Queue
	jobs      map[string]job
	// fail ends the whole run.
	fail     context.CancelCauseFunc
	tasks    sync.WaitGroup
	failures atomic.Int64
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: batch BERTH.TOML JOBS.JSONL")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1], os.Args[2])
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, configPath, jobsPath string) (err error) {
	r := new(runner)
	if r.jobs, err = readJobs(jobsPath); err != nil {
		return err
	}
	if r.scheduler, err = berth.Open(ctx, configPath); err != nil {
		return err
	}
	defer r.scheduler.Close()
	if err := r.scheduler.Put(berth.Candidate{ID: "local", Capacity: berth.Resources{"slots": berth.Units(slots)}}); err != nil {
		return err
	}
	if r.queue, err = r.scheduler.OpenQueue(berth.QueueOptions{}); err != nil {
		return err
	}

	ctx, r.fail = context.WithCancelCause(ctx)
	defer r.tasks.Wait()
	defer r.fail(nil)
	for _, j := range r.jobs {
		r.tasks.Go(func() { r.submit(ctx, j) })
	}
	return r.follow(ctx)
}

func readJobs(path string) (map[string]job, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	jobs, lines := map[string]job{}, json.NewDecoder(file)
	for lines.DisallowUnknownFields(); lines.More(); {
		var j job
		if err := lines.Decode(&j); err != nil {
			return nil, fmt.Errorf("%s: job %d: %w", path, len(jobs)+1, err)
		}
		if _, repeated := jobs[j.ID]; repeated || len(j.Command) == 0 {
			return nil, fmt.Errorf("%s: job %d needs an id of its own and a command", path, len(jobs)+1)
		}
		jobs[j.ID] = j
	}
	return jobs, nil
}

func (r *runner) submit(ctx context.Context, j job) {
	select {
	case <-time.After(time.Duration(j.After)):
	case <-ctx.Done():
		return
	}
	// This machine never grows, so a job that doesn't fit on it even when it is empty would wait for ever.
	d, err := r.scheduler.Schedule(ctx, j.Request, engine.WhatIf(engine.Overlay{WithoutAny: true}), engine.Keeping(engine.Promises{}))
	if d.Status == berth.StatusUnschedulable {
		err = errors.New(d.Reason)
	} else if err == nil {
		_, err = r.queue.Submit(ctx, j.Request)
	}
	if err != nil {
		r.fail(fmt.Errorf("%s: %w", j.ID, err))
	}
}

// follow acts on the queue's events until every job has ended.
func (r *runner) follow(ctx context.Context) error {
	stops := map[string]context.CancelFunc{}
	for seen, ended := uint64(0), 0; ended < len(r.jobs); {
		events, err := r.queue.Events(ctx, seen)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		for _, e := range events {
			fmt.Println(e.Request, e.Kind)
			switch seen = e.Seq; e.Kind {
			case queue.EventPlaced:
				stops[e.Request] = r.start(ctx, r.jobs[e.Request])
			case queue.EventPreempted:
				stops[e.Request]()
			case queue.EventReleased, queue.EventExpired, queue.EventWithdrawn:
				stops[e.Request]()
				ended++
			}
		}
	}
	if failures := r.failures.Load(); failures > 0 {
		return fmt.Errorf("%d of %d jobs failed", failures, len(r.jobs))
	}
	return nil
}

// start runs a job's command, and gives its room back when the command has exited.
func (r *runner) start(ctx context.Context, j job) (stop context.CancelFunc) {
	running, stop := context.WithCancel(ctx)
	cmd := exec.CommandContext(running, j.Command[0], j.Command[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = os.Stdout, os.Stderr, killAfter
	// The command gets a process group of its own, so that signals reach its children too.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	r.tasks.Go(func() {
		err := cmd.Run()
		if cmd.Process != nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // usually none is left
		}
		if err != nil && running.Err() != nil {
			_ = r.queue.Yield(ctx, j.ID) // it fails if the job was stopped for another reason than a preemption
			return
		}
		if err != nil {
			log.Printf("%s failed: %v", j.ID, err)
			r.failures.Add(1)
		}
		_ = r.queue.Cancel(ctx, j.ID) // this ends it for good, even if it was preempted a moment ago
	})
	return stop
}
