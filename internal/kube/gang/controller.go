// Package gang runs the queue for groups of gated pods, which start whole or not at all.
//
// The pods are the only record. Every replica reads them from the mirror, and tells a queue of its own
// which gangs wait and which run. Only the leader lets that queue decide, and writes the outcome on
// the pods. So any replica can take over at any step, and a write that fails is undone by the next reading.
//
// A pass has four parts, each in its own files:
//
//  1. Read: split groups into gangs (families.go, roster.go), and find what each needs (orders.go, replace.go).
//  2. Tell the queue of the nodes (fleet.go) and of the gangs (assume.go, request.go, booking.go).
//  3. Let the queue decide, and note what it has decided (decisions.go).
//  4. Start the next write for each gang (steps.go). Writes run in the background, and the
//     gang is left as it is until the mirror shows them.
//
// What to do is decided by plain functions, which are given the pods, the nodes and the time.
package gang

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	typedpolicyv1 "k8s.io/client-go/kubernetes/typed/policy/v1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/rules"
	"github.com/berth-scheduler/berth/queue"
)

// Options are what a [Controller] works with.
type Options struct {
	Scheduler   *berth.Scheduler
	Client      typedcorev1.CoreV1Interface
	Policy      typedpolicyv1.PolicyV1Interface
	Mirror      *mirror.Mirror
	Events      *events.Recorder
	Logger      hclog.Logger
	BindTimeout time.Duration
}

// A Controller follows the gangs of a cluster, and places them while its replica leads.
type Controller struct {
	Options
	queue      *berth.DrivenQueue
	configured atomic.Pointer[settings]
	wake       chan struct{}
	lookups    *lookups
	writes     writes
	counts     atomic.Pointer[Counts]
	decides    atomic.Bool
	outcomes   struct{ placed, evicted, preempted atomic.Int64 }

	// passing is held for each pass, and guards the rest.
	passing    sync.Mutex
	term       context.Context // nil unless this replica leads
	settings   *settings
	allAreDue  bool
	fleet      fleet
	neighbours rules.Neighbours
	budgets    budgets
	groups     map[types.NamespacedName][]*gang
	gangs      map[string]*gang // by id
	// histories has those of the gangs that Berth has evicted, until their pods are made again.
	histories   *cache.Expiring
	turns       uint64
	explainedAt time.Time
}

// New opens the scheduler's queue. [Controller.Configure] must be called before [Controller.Run].
func New(ctx context.Context, o Options) (*Controller, error) {
	c := &Controller{
		Options: o, wake: make(chan struct{}, 1), histories: cache.NewExpiring(),
		groups: map[types.NamespacedName][]*gang{}, gangs: map[string]*gang{},
	}
	filters, err := rules.Filters(ctx)
	if err != nil {
		return nil, err
	}
	if c.queue, err = o.Scheduler.OpenDrivenQueue(authority{c}, filters...); err != nil {
		return nil, err
	}
	c.fleet = newFleet(c.queue.Engine, &c.neighbours)
	c.writes.slots, c.writes.victimSlot = make(chan struct{}, gangsAtOnce), make(chan struct{}, 1)
	return c, nil
}

// Queue is for reading.
func (c *Controller) Queue() *berth.Queue { return c.queue.Queue }

// Configure tells of the configuration that the scheduler now has. Every gang is then looked at again.
func (c *Controller) Configure(config berth.Config) {
	c.configured.Store(newSettings(config))
	c.signal()
}

// Counts tells of the gangs. The first two are 0 unless this replica leads.
type Counts struct {
	// Waiting counts the gangs that have a pod without a seat. Refused counts those of them that cannot enter a queue as they are.
	Waiting, Refused int64
	// These count what this replica has done.
	Placed, Evicted, Preempted int64
}

// Counts is as of the last pass.
func (c *Controller) Counts() (counts Counts) {
	if last := c.counts.Load(); last != nil {
		counts = *last
	}
	counts.Placed, counts.Evicted, counts.Preempted = c.outcomes.placed.Load(), c.outcomes.evicted.Load(), c.outcomes.preempted.Load()
	return counts
}

// HasRead reports whether the queue has been told of the cluster.
func (c *Controller) HasRead() bool { return c.counts.Load() != nil }

// Run follows the mirror, which must have read the cluster, until the context ends.
func (c *Controller) Run(ctx context.Context) {
	const leastPause, longestPause = 20 * time.Millisecond, 250 * time.Millisecond
	c.lookups = newLookups(ctx, c.Client)
	defer c.lookups.running.Wait()
	defer c.budgets.watching.Wait()
	tick := time.NewTicker(longestPause)
	defer tick.Stop()
	for ctx.Err() == nil {
		began := time.Now()
		c.pass(ctx)
		// A busy cluster always has a change. The pause leaves processor time for the extender.
		select {
		case <-ctx.Done():
		case <-time.After(min(max(time.Since(began), leastPause), longestPause)):
		}
		select {
		case <-ctx.Done():
		case <-c.Mirror.Changed():
		case <-c.wake:
		case <-tick.C:
		}
	}
}

// Lead lets the controller decide and write until the context ends. It returns once no write is under way.
func (c *Controller) Lead(term context.Context) {
	for err := c.catchUp(term); err != nil; err = c.catchUp(term) {
		select {
		case <-term.Done():
			return
		case <-time.After(time.Second):
			c.Logger.Warn("gangs are held up", "error", err)
		}
	}
	c.setTerm(term)
	<-term.Done()
	c.setTerm(nil) //nolint:staticcheck // nil says that there is no term
	c.writes.running.Wait()
}

// setTerm starts each timeout afresh, and drops what the last term had decided and not yet written.
func (c *Controller) setTerm(term context.Context) {
	c.passing.Lock()
	defer c.passing.Unlock()
	c.term, c.allAreDue = term, true
	for _, g := range c.gangs {
		g.progress = progress{}
	}
	c.signal()
}

func (c *Controller) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *Controller) leads() bool { return c.term != nil && c.term.Err() == nil }

func (c *Controller) pass(ctx context.Context) {
	c.passing.Lock()
	defer c.passing.Unlock()
	configured := c.configured.Load()
	reconfigured := configured != c.settings
	if reconfigured {
		c.settings, c.allAreDue = configured, true
	}
	if c.settings.preempts {
		c.budgets.watch(ctx, c.Policy)
	}
	c.writes.finish()
	changed, gone := c.read(ctx, time.Now())
	if reconfigured {
		c.warnOfUnknownResources()
	}

	leads := c.leads()
	c.decides.Store(leads)
	err := c.queue.Drive(func(m *queue.Machine) error {
		now := time.Now()
		for _, g := range gone {
			c.drop(m, g, now)
		}
		for _, g := range changed {
			c.assume(m, g, now)
		}
		if !leads {
			return nil
		}
		return c.decide(m)
	})
	if err != nil && c.leads() && ctx.Err() == nil {
		c.Logger.Warn("gangs are held up", "error", err)
	}

	var counts Counts
	if leads {
		for _, g := range changed {
			c.tell(g.notices...)
		}
		counts = c.startSteps(time.Now())
	}
	c.counts.Store(&counts)
}

func (c *Controller) tell(notices ...notice) {
	for _, n := range notices {
		c.Events.Tell(n.reason, n.message, n.pods...)
	}
}
