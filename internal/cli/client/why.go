package client

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue"
)

const (
	// maxAhead is how many requests are read from the front of a queue.
	maxAhead = 10
	// maxRivals is how many other queues are compared with it. Each takes a call.
	maxRivals = 20
)

// A Why is what bears on one request. Only a request that waits has more than Request.
// A part that could not be read is left out, and Unavailable says why.
type Why struct {
	Request     Item[queue.Status]        `json:"request"`
	Explanation *Item[Explanation]        `json:"explain,omitempty"`
	Resources   *List[engine.ResourceUse] `json:"resources,omitempty"`
	Queues      *List[queue.Summary]      `json:"queues,omitempty"`
	// Ahead has the first few of the requests that are ahead of it in its own queue.
	Ahead []Item[queue.Status] `json:"ahead,omitempty"`
	// Rivals has the other queues in which requests wait, those that go first at the front. MoreRivals counts those that were not compared.
	Rivals      []Rival           `json:"other_queues,omitempty"`
	MoreRivals  int               `json:"more_queues,omitempty"`
	Unavailable map[string]string `json:"unavailable,omitempty"`
}

// CannotFit reports whether the queue has found that a request would not fit however long it waited.
// Such a request holds up nobody. The API tells of that only in the reason.
func CannotFit(s queue.Status) bool { return strings.HasPrefix(s.Reason, "it would not fit even ") }

// Why returns an error only if the request itself cannot be read.
func (c *Client) Why(ctx context.Context, id string) (w Why, err error) {
	if w.Request, err = c.Request(ctx, id); err != nil || w.Request.Value.State != queue.StateWaiting {
		return w, err
	}
	w.Unavailable = map[string]string{}
	note := func(part string, err error) {
		if err != nil {
			w.Unavailable[part] = err.Error()
		}
	}
	note("explain", readPart(ctx, &w.Explanation, func(ctx context.Context) (Item[Explanation], error) { return c.explain(ctx, id) }))
	note("resources", readPart(ctx, &w.Resources, c.Resources))
	note("queues", readPart(ctx, &w.Queues, c.Queues))
	if CannotFit(w.Request.Value) { // its turn doesn't matter
		return w, nil
	}
	note("ahead", c.readAhead(ctx, &w))
	if w.Queues != nil {
		note("other_queues", c.readRivals(ctx, &w))
	}
	return w, nil
}

// QueueOf returns the name of a request's queue, also if the request names none.
func QueueOf(r engine.Request) string { return cmp.Or(r.Queue, engine.DefaultQueue) }

func (c *Client) explain(ctx context.Context, id string) (Item[Explanation], error) {
	dryRun := onRequest(http.MethodGet, id)
	dryRun.path += "/explain"
	return fetch[Explanation](ctx, c, dryRun, "considered")
}

// front returns the first requests that wait in a queue.
func (c *Client) front(ctx context.Context, name string, count int) (List[queue.Status], error) {
	list, _, err := firstPage[queue.Status](ctx, c, pathOf(queuesPath, name)+"/waiting", url.Values{"limit": {strconv.Itoa(count)}})
	return list, err
}

func (c *Client) readAhead(ctx context.Context, w *Why) error {
	own := w.Request.Value
	if own.Position <= 1 {
		return nil
	}
	front, err := c.front(ctx, QueueOf(own.Request), min(own.Position-1, maxAhead))
	w.Ahead = front.Items
	// The queue may have moved up since the request was read.
	if i := slices.IndexFunc(w.Ahead, func(s Item[queue.Status]) bool { return s.Value.ID == own.ID }); i >= 0 {
		w.Ahead = w.Ahead[:i]
	}
	return err
}

func (c *Client) readRivals(ctx context.Context, w *Why) error {
	own, queues := w.Request.Value, w.Queues.Values()
	others := slices.DeleteFunc(slices.Clone(queues), func(q queue.Summary) bool {
		return q.Waiting == 0 || q.Name == QueueOf(own.Request) || hasChildren(queues, q.Name)
	})
	slices.SortStableFunc(others, func(a, b queue.Summary) int { return cmp.Compare(a.Share, b.Share) })
	w.MoreRivals = max(len(others)-maxRivals, 0)
	for _, q := range others[:len(others)-w.MoreRivals] {
		front, err := c.front(ctx, q.Name, maxAhead)
		if err != nil {
			return err
		}
		front = front.Where(func(s queue.Status) bool { return !CannotFit(s) })
		if len(front.Items) == 0 {
			continue
		}
		if rival, ok := compare(queues, own, front.Items[0]); ok {
			w.Rivals = append(w.Rivals, rival)
		}
	}
	slices.SortStableFunc(w.Rivals, func(a, b Rival) int { return trueFirst(a.GoesFirst, b.GoesFirst) })
	return nil
}
