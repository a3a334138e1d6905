package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/internal/diagnostics/spelling"
)

// A Queue is what the engine knows of a queue: what its requests are charged to, and the most that they may use.
// Package queue has the rest.
type Queue struct {
	// Parent, if set, names a queue that is also charged.
	Parent string
	// Limit has no bound for a resource that it doesn't list.
	Limit Resources
}

// maxQueueDepth bounds the queues that one reservation is charged to.
const maxQueueDepth = 16

// CheckParent returns what is wrong with the name of a queue or with its line of parents.
func CheckParent(queues map[string]Queue, name string) error {
	if err := checkName(name); err != nil {
		return fmt.Errorf("the queue's name %w", err)
	}
	parent := queues[name].Parent
	if parent == DefaultQueue {
		return errors.New("the default queue takes the requests that name none, so it cannot have children")
	}
	if _, exists := queues[parent]; parent != "" && !exists {
		return fmt.Errorf("there is no queue %.100q; %s", parent, spelling.Suggest(parent, slices.Sorted(maps.Keys(queues))))
	}
	for line := []string{name}; parent != ""; parent = queues[parent].Parent {
		if slices.Contains(line, parent) {
			return fmt.Errorf("the parents form a cycle: %.300s", strings.Join(append(line, parent), " → "))
		}
		line = append(line, parent)
		if len(line) > maxQueueDepth {
			return fmt.Errorf("the tree is over %d queues deep, which is the limit", maxQueueDepth)
		}
	}
	return nil
}

// CheckLimit returns what is wrong with the amounts of a quota or a limit.
func CheckLimit(amounts Resources) error {
	for _, resource := range slices.Sorted(maps.Keys(amounts)) {
		if kind := ResourceKind(resource); kind != resource {
			return fmt.Errorf("%.100q is one device, which counts as %.100q; name that instead", resource, kind)
		}
	}
	return checkMap("it", amounts, MaxEntries, checkAmount)
}

// ResourceKind returns the name under which a resource is charged to a queue. A numbered
// device, such as "gpu/0", counts as "gpu". Any other resource counts as itself.
func ResourceKind(resource string) string { return table.KindOf(resource) }

// SetQueues replaces the tree of queues. No reservation is made that would take a queue past its limit,
// but work that already runs stays. It fails with [ErrConflict] if a queue that has reservations would be gone, or get children.
func (e *Engine) SetQueues(queues map[string]Queue) error {
	accounts := map[string]table.Account{DefaultQueue: {}}
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		q := queues[name]
		if err := cmp.Or(CheckParent(queues, name), CheckLimit(q.Limit)); err != nil {
			return failure(ErrInvalid, "queue %.100q: %v", name, err)
		}
		accounts[name] = table.Account{Parent: q.Parent, Limit: maps.Clone(q.Limit)}
	}
	return e.change(context.Background(), func(tx *table.Tx, _ int64) error {
		if busy := tx.SetAccounts(accounts); busy != "" {
			return failure(ErrConflict, "the queue %.100q has running work, so it cannot be removed or given children; wait for that work or cancel it", busy)
		}
		e.shadows.feed.newRules = func(follower *table.Tx) { follower.SetAccounts(accounts) }
		return nil
	})
}

// Use returns what the reservations of a queue and of the queues below it take, by [ResourceKind].
func (e *Engine) Use(queue string) (use Resources) {
	e.read(func(r table.Reader) { use = r.Use(queue) })
	return use
}

// checkQueue returns an error unless requests can be charged to a queue.
func checkQueue(t *table.Table, name string) error {
	tree := t.Tree()
	switch {
	case tree.TakesRequests(name):
		return nil
	case tree.Has(name):
		return failure(ErrInvalid, "the queue %.100q has children; name one of those", name)
	}
	return failure(ErrInvalid, "there is no queue %.100q; %s", name, spelling.Suggest(name, tree.Leaves()))
}

// checkLimits refuses the request if some parts would take a queue past its limit.
func (c *cycle) checkLimits(r table.Reader, parts []table.Part) error {
	excess, found := r.Excess(c.request.queue(), parts, c.whatIf, c.promisesIn(r))
	if !found {
		return nil
	}
	return c.refuseWhole(Cause{By: RejectedByLimit, Reason: excessText(excess), Resource: excess.Resource, Queue: excess.Account, LiftedBy: LiftElsewhere})
}

func excessText(excess table.Excess) string {
	text := fmt.Sprintf("the queue %s would pass its limit of %v %s", excess.Account, excess.Limit, excess.Resource)
	if excess.Promised {
		return text + ", with what is promised to a waiting request"
	}
	return text
}

// checkLimitsNow is checkLimits for a cycle that doesn't have the table locked.
func (c *cycle) checkLimitsNow(parts []table.Part) (err error) {
	if c.engine.table.Tree().IsLimited(c.request.queue()) {
		c.engine.table.Read(func(r table.Reader) { err = c.checkLimits(r, parts) })
	}
	return err
}

// unplacedParts returns all members as parts that are on no candidate.
func (c *cycle) unplacedParts() []table.Part {
	parts := c.buffers.unplaced[:0]
	for i := range c.roles {
		parts = append(parts, table.Part{Role: &c.roles[i].booked, Count: c.roles[i].remaining})
	}
	c.buffers.unplaced = parts
	return parts
}
