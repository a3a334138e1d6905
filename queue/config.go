package queue

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// A Backfill says what later requests may do while the next one doesn't fit.
type Backfill string

// The kinds of backfill.
const (
	BackfillReserve Backfill = "reserve" // go ahead only if they cannot delay it; the default
	BackfillAny     Backfill = "any"     // go ahead wherever they fit
	BackfillNone    Backfill = "none"    // wait behind it
)

// A Preempt names work that a queue's requests may take room from.
type Preempt string

// The kinds of preemption.
const (
	PreemptLowerPriority Preempt = "lower-priority" // work of a lower priority in the same queue
	PreemptBorrowers     Preempt = "borrowers"      // work of queues that are above their quotas
)

// Config holds the rules of a [Machine]. The zero value has only the default queue.
type Config struct {
	Backfill Backfill
	// Grace is how long a victim keeps its room after it has been told. With 0, it loses the room at once.
	Grace time.Duration
	// RepairTimeout is how long a gang may lack members before it waits again as a whole.
	RepairTimeout time.Duration
	// MaxWaiting is the most requests that may wait. With 0, there is no limit.
	MaxWaiting int
	// TakeTurnsBy, if set, is a label. The requests that have one value of it are a tenant. Inside a queue and a priority,
	// tenants are served one request each in turn, however many they have waiting. A [Status.Position] leaves this out of account.
	TakeTurnsBy string
	// Queues is by name. It need not list the default queue.
	Queues map[string]Settings
	// Levels has, by profile, the labels of its network topology, widest first. Replacements for a gang's members stay inside it.
	Levels map[string][]string

	// Order scores waiting requests. Protect rejects running requests that must not be preempted,
	// and Victims scores the others. Each may be nil.
	Order, Protect, Victims Policy
}

// Settings are those of one queue.
type Settings struct {
	// Parent is empty for a queue at the top of the tree.
	Parent string
	// Quota is what the queue is guaranteed. Limit is the most that it may use, with what it borrows.
	Quota, Limit engine.Resources
	// Weight divides the queue's share. 0 stands for 1.
	Weight float64
	// Preempt and MinRuntime are for a queue without children.
	Preempt []Preempt
	// MinRuntime is how long the queue's work runs before it may be preempted.
	MinRuntime time.Duration
	// Namespaces lists the Kubernetes namespaces that may use a queue without children. A [Machine] doesn't read it.
	Namespaces []string
}

// A SettingError tells what is wrong with one setting of a [Config].
type SettingError struct {
	// Queue is empty for a setting that is not a queue's. Key is the setting's name in berth.toml.
	Queue, Key string
	Err        error
}

func (e *SettingError) Error() string {
	if e.Queue == "" {
		return fmt.Sprintf("%s: %v", e.Key, e.Err)
	}
	return fmt.Sprintf("queue %.100q: %s: %v", e.Queue, e.Key, e.Err)
}

// Unwrap returns [engine.ErrInvalid].
func (e *SettingError) Unwrap() error { return engine.ErrInvalid }

// Validate returns all that is wrong with the configuration, as joined [*SettingError] values.
func (c *Config) Validate() error {
	var errs []error
	report := func(queue string) reporter {
		return func(key, format string, args ...any) {
			errs = append(errs, &SettingError{queue, key, fmt.Errorf(format, args...)})
		}
	}
	if !slices.Contains([]Backfill{"", BackfillReserve, BackfillAny, BackfillNone}, c.Backfill) {
		report("")("backfill", `found %.40q; want "reserve", "any" or "none"`, c.Backfill)
	}
	if c.Grace < 0 || c.RepairTimeout < 0 || c.MaxWaiting < 0 {
		report("")("queueing", "grace, repair_timeout and max_waiting cannot be negative")
	}
	children, limits := map[string][]string{}, c.Limits()
	for name, s := range c.Queues {
		children[s.Parent] = append(children[s.Parent], name)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Queues)) {
		s := c.Queues[name]
		s.check(len(children[name]) > 0, report(name))
		if err := engine.CheckParent(limits, name); err != nil {
			report(name)("parent", "%v", err)
		}
	}
	if len(errs) == 0 { // the next check follows the tree, so it must be one
		c.checkQuotasBelow("", children, report)
	}
	return errors.Join(errs...)
}

type reporter func(key, format string, args ...any)

func (s *Settings) check(hasChildren bool, report reporter) {
	if !(s.Weight >= 0) || math.IsInf(s.Weight, 0) {
		report("weight", "found %v; want a number above 0", s.Weight)
	}
	for _, kind := range s.Preempt {
		if kind != PreemptLowerPriority && kind != PreemptBorrowers {
			report("preempt", `found %.40q; want "lower-priority" or "borrowers"`, kind)
		}
	}
	if s.MinRuntime < 0 {
		report("min_runtime", "found %v; want more than 0", s.MinRuntime)
	}
	if hasChildren && len(s.Preempt) > 0 {
		report("preempt", "a queue with children has no requests of its own; set this on its children")
	}
	if hasChildren && s.MinRuntime > 0 {
		report("min_runtime", "a queue with children has no requests of its own; set this on its children")
	}
	if hasChildren && len(s.Namespaces) > 0 {
		report("namespaces", "a queue with children has no requests of its own; set this on its children")
	}
	if err := engine.CheckLimit(s.Quota); err != nil {
		report("quota", "%v", err)
	}
	if err := engine.CheckLimit(s.Limit); err != nil {
		report("limit", "%v", err)
	}
	for _, resource := range slices.Sorted(maps.Keys(s.Limit)) {
		if quota, limit := s.Quota[resource], s.Limit[resource]; quota.Milli() > limit.Milli() {
			report("quota", "%v %s is above the queue's limit of %v; lower the quota or raise the limit", quota, resource, limit)
		}
	}
}

// checkQuotasBelow returns what a queue is guaranteed: its own quota, or the sum of its children's if that is more.
func (c *Config) checkQuotasBelow(name string, children map[string][]string, report func(string) reporter) (guaranteed amounts) {
	for _, child := range slices.Sorted(slices.Values(children[name])) {
		guaranteed = guaranteed.plus(c.checkQuotasBelow(child, children, report))
	}
	s, quotas := c.Queues[name], guaranteed.resources()
	for _, resource := range slices.Sorted(maps.Keys(s.Limit)) {
		if limit := s.Limit[resource]; quotas[resource].Milli() > limit.Milli() {
			report(name)("limit", "%v %s is less than the quotas of its children, which add up to %v; raise the limit or lower those", limit, resource, quotas[resource])
		}
	}
	return guaranteed.most(amountsOf(s.Quota))
}

// Limits returns the part of the configuration that the engine enforces, for [engine.Engine.SetQueues].
func (c *Config) Limits() map[string]engine.Queue {
	limits := make(map[string]engine.Queue, len(c.Queues))
	for name, s := range c.Queues {
		limits[name] = engine.Queue{Parent: s.Parent, Limit: s.Limit}
	}
	return limits
}

func (c *Config) backfill() Backfill { return cmp.Or(c.Backfill, BackfillReserve) }
