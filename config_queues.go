package berth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/BurntSushi/toml"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/network"
	"github.com/berth-scheduler/berth/queue"
	"github.com/berth-scheduler/berth/sdk"
)

// QueueingConfig is the [queueing] table, which docs/queues.md explains. The zero value has the defaults.
type QueueingConfig struct {
	Backfill queue.Backfill
	// Order scores waiting requests. Protect filters running ones, and Victims scores them.
	Order, Protect, Victims []Entry
	// Grace is how long a preempted request keeps its room; default: 30 seconds. A negative value is no time at all.
	Grace time.Duration
	// RepairTimeout is how long a gang may lack members; default: 5 minutes. A negative value is no time at all.
	RepairTimeout time.Duration
	// MaxWaiting is the most requests that may wait; default: 250,000. A negative value is no limit.
	MaxWaiting int
}

// The queue's plugins are in profiles of these names, in an engine of their own, so no request can name them.
const (
	orderProfile   = "queueing.order"
	protectProfile = "queueing.protect"
	victimsProfile = "queueing.victims"
)

func isQueueingProfile(name string) bool {
	return name == orderProfile || name == protectProfile || name == victimsProfile
}

func readQueueing(t *table) *QueueingConfig {
	if t.values == nil {
		return nil
	}
	defer t.finish()
	return &QueueingConfig{
		Backfill: queue.Backfill(t.text("backfill")),
		Order:    readEntries(t, "order"), Protect: readEntries(t, "protect"), Victims: readEntries(t, "victims"),
		Grace: t.durationOrNone("grace"), RepairTimeout: t.durationOrNone("repair_timeout"), MaxWaiting: t.count("max_waiting"),
	}
}

func readQueues(t *table) map[string]queue.Settings {
	if t.values == nil {
		return nil
	}
	return entries(t, func(t *table, name string) queue.Settings { return readQueue(t.table(name)) })
}

var namespaceName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

func readQueue(t *table) queue.Settings {
	defer t.finish()
	for _, key := range slices.Sorted(maps.Keys(t.values)) {
		if inner, nested := t.values[key].(map[string]any); nested && (inner["quota"] != nil || inner["limit"] != nil || len(inner) == 0) && key != "quota" && key != "limit" {
			t.found.add(t.keyOf(key), errors.New(`tables of queues don't nest; give each queue a table [queues.NAME] of its own, with parent = "NAME"`))
		}
	}
	s := queue.Settings{
		Parent: t.text("parent"), Quota: readAmounts(t.table("quota")), Limit: readAmounts(t.table("limit")),
		MinRuntime: max(t.durationOrNone("min_runtime"), 0), Namespaces: t.texts("namespaces"),
	}
	for _, name := range s.Namespaces {
		if !namespaceName.MatchString(name) { // its pods would go to the default queue, past this one's limit
			t.found.add(t.keyOf("namespaces"), fmt.Errorf(`found %.70q, which no namespace can be named; list each by its name, in lower case, as in ["vision", "speech"]`, name))
		}
	}
	if weight := t.number("weight"); weight != nil && *weight == 0 {
		t.wrong("weight", "a number above 0")
	} else if weight != nil {
		s.Weight = *weight
	}
	for _, kind := range t.texts("preempt") {
		s.Preempt = append(s.Preempt, queue.Preempt(kind))
	}
	return s
}

func readAmounts(t *table) Resources {
	if t.values == nil {
		return nil
	}
	return entries(t, func(t *table, name string) Amount {
		if _, nested := t.values[name].(map[string]any); nested {
			t.found.add(t.keyOf(name), errors.New(`found a table; put a name that has a dot in quotes, as in "nvidia.com/gpu" = 8`))
			return Amount{}
		}
		return read(t, name, `an amount, such as 8, 0.5 or "64Gi"`, func(value any) (Amount, bool) {
			amount, err := sdk.ParseAmount(fmt.Sprint(value))
			return amount, err == nil
		})
	})
}

// queueRules returns the configuration of a queue's machine, without its plugins.
func (c *Config) queueRules() queue.Config {
	q := cmp.Or(c.Queueing, new(QueueingConfig))
	rules := queue.Config{
		Backfill: q.Backfill, Queues: c.Queues, Levels: map[string][]string{},
		Grace:         max(cmp.Or(q.Grace, 30*time.Second), 0),
		RepairTimeout: max(cmp.Or(q.RepairTimeout, 5*time.Minute), 0),
		MaxWaiting:    max(cmp.Or(q.MaxWaiting, 250_000), 0),
	}
	for name, profile := range c.Profiles {
		if profile.Picker != nil {
			rules.Levels[name] = network.Levels(profile.Picker.Config)
		}
	}
	return rules
}

func (s *Scheduler) queueConfig(config Config) queue.Config {
	policy := func(profile string, entries []Entry) queue.Policy {
		if len(entries) == 0 {
			return nil
		}
		return func(ctx context.Context, r engine.Request, rows []engine.Candidate) ([]float64, error) {
			r.Profile = profile
			return s.policies.ScoreRows(ctx, r, rows)
		}
	}
	c, q := config.queueRules(), cmp.Or(config.Queueing, new(QueueingConfig))
	c.Order, c.Protect, c.Victims = policy(orderProfile, q.Order), policy(protectProfile, q.Protect), policy(victimsProfile, q.Victims)
	return c
}

// checkQueues records what is wrong with the queues, each under its key.
func checkQueues(config Config, found *problems) {
	rules := config.queueRules()
	if joined, ok := rules.Validate().(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			wrong, _ := errors.AsType[*queue.SettingError](err)
			key := toml.Key{"queues", wrong.Queue, wrong.Key}
			if _, isOfQueue := config.Queues[wrong.Queue]; !isOfQueue {
				key = toml.Key{"queueing", wrong.Key}
			}
			found.add(key.String(), wrong.Err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(config.Profiles)) {
		if isQueueingProfile(name) && config.Queueing != nil {
			found.add(toml.Key{"profiles", name}.String(), errors.New("the plugins of [queueing] have this name; choose another"))
		}
	}
	if config.Queueing == nil {
		return
	}
	for i, e := range config.Queueing.Protect {
		if e.OnError == engine.OnErrorSkip {
			found.add(fmt.Sprintf("queueing.protect[%d]", i), errors.New("a protect filter that fails always protects, so it cannot be skipped; remove on_error"))
		}
	}
}

func (s *Scheduler) warnOfQueuesWithoutQuota(queues map[string]queue.Settings) {
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		holder := queues[name]
		for len(holder.Quota) == 0 && holder.Parent != "" {
			holder = queues[holder.Parent]
		}
		if len(holder.Quota) == 0 && slices.Contains(queues[name].Preempt, queue.PreemptBorrowers) {
			s.options.logger.Warn(`preempt = ["borrowers"] has no effect, as neither the queue nor one above it has a quota`, "queue", name)
		}
	}
}
