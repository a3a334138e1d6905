package client

import (
	"context"
	"slices"

	"github.com/berth-scheduler/berth/queue"
)

// Lineage returns a queue and those above it, from the top of the tree down. It is empty if there is no such queue.
func Lineage(queues []queue.Summary, name string) (lineage []queue.Summary) {
	for range queues { // no lineage is longer, whatever the answer says
		i := slices.IndexFunc(queues, func(q queue.Summary) bool { return q.Name == name })
		if i < 0 {
			break
		}
		lineage, name = append(lineage, queues[i]), queues[i].Parent
	}
	slices.Reverse(lineage)
	return lineage
}

func hasChildren(queues []queue.Summary, name string) bool {
	return slices.ContainsFunc(queues, func(q queue.Summary) bool { return q.Parent == name })
}

// QueuesUnder returns a test of whether a queue is the one named, or below it. With an empty name, every queue passes.
func (c *Client) QueuesUnder(ctx context.Context, top string) (func(name string) bool, error) {
	if top == "" {
		return func(string) bool { return true }, nil
	}
	list, err := c.Queues(ctx)
	if err != nil {
		return nil, err
	}
	queues, under := list.Values(), map[string]bool{}
	for _, q := range queues {
		under[q.Name] = slices.ContainsFunc(Lineage(queues, q.Name), func(above queue.Summary) bool { return above.Name == top })
	}
	if !under[top] {
		return nil, mistake("there is no queue %.100q; list the queues with: berth get queues", top)
	}
	return func(name string) bool { return under[name] }, nil
}
