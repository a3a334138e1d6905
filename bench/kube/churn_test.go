package kube

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/bench/harness"
)

// A churn gives 1% of the nodes another load between two decisions. On each, the pod that was there from the start is replaced.
type churn struct {
	harness.Side
	nodes   []harness.Node
	random  *rand.Rand
	onClock bool
	// draft makes the change of a node ready, as an informer would deliver it. It is never on the clock.
	draft   func(index int, node harness.Node) (apply func() error)
	pending []func() error
}

func newChurn(side harness.Side, onClock bool, draft func(int, harness.Node) func() error) *churn {
	return &churn{Side: side, nodes: slices.Collect(harness.Nodes(nodes)), random: harness.Rand(3), onClock: onClock, draft: draft}
}

func (c *churn) Prepare() error {
	for range nodes / 100 {
		i := c.random.IntN(nodes)
		c.pending = append(c.pending, c.draft(i, c.nodes[i].WithOtherUse(c.random)))
	}
	if !c.onClock {
		if err := c.apply(); err != nil {
			return err
		}
	}
	return c.Side.Prepare()
}

func (c *churn) apply() error {
	for _, apply := range c.pending {
		if err := apply(); err != nil {
			return err
		}
	}
	c.pending = c.pending[:0]
	return nil
}

func (c *churn) Decide() error {
	if err := c.apply(); err != nil {
		return err
	}
	return c.Side.Decide()
}

func (p *peer) withChurn(onClock bool) *churn {
	present := make([]*v1.Pod, len(p.nodes))
	for i, node := range p.nodes {
		present[i] = node.Pods[0].Pod
	}
	return newChurn(p, onClock, func(i int, node harness.Node) func() error {
		next := newPod("on-"+node.Name, node.Used)
		return func() error {
			err := p.nodes[i].RemovePod(logr.Discard(), present[i])
			p.nodes[i].AddPod(next)
			present[i] = next
			return err
		}
	})
}

func withChurn(s *harness.Stream, onClock bool) *churn {
	return newChurn(s, onClock, func(_ int, node harness.Node) func() error {
		next := []berth.Candidate{node.Candidate()}
		return func() error { return s.Scheduler.Put(next...) }
	})
}

func BenchmarkChurn(b *testing.B) {
	for _, changes := range []string{"untimed", "timed"} {
		name, onClock := "requests="+harness.Replicas.Name+"/changes="+changes, changes == "timed"
		b.Run(name+"/side=peer", func(b *testing.B) {
			harness.Measure(b, newPeer(b, harness.Replicas).withChurn(onClock), harness.HeldPods)
		})
		b.Run(name+"/side=berth", func(b *testing.B) {
			harness.Measure(b, withChurn(harness.OpenCluster(b, nodes, harness.Replicas), onClock), harness.HeldPods)
		})
	}
}
