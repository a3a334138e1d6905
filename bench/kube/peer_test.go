package kube

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/noderesources"

	"github.com/berth-scheduler/berth/bench/harness"
)

// A peer calls the plugins in a plain loop, which spares them the framework's
// goroutines, metrics and lists of scores.
type peer struct {
	ctx      context.Context
	fit      *noderesources.Fit
	balanced *noderesources.BalancedAllocation
	nodes    []*framework.NodeInfo
	next     func() (string, harness.Size)
	window   harness.Window[binding]

	pod      *v1.Pod
	feasible []*framework.NodeInfo
	points   []points // of each feasible node
}

type points struct{ least, balanced int64 }

type binding struct {
	pod  *v1.Pod
	node *framework.NodeInfo
}

func newPeer(tb testing.TB, mix harness.Mix) *peer {
	ctx := logr.NewContext(tb.Context(), logr.Discard())
	scored := []config.ResourceSpec{{Name: string(v1.ResourceCPU), Weight: 1}, {Name: string(v1.ResourceMemory), Weight: 1}}
	strategy := &config.ScoringStrategy{Type: config.LeastAllocated, Resources: scored}
	fit, err := noderesources.NewFit(ctx, &config.NodeResourcesFitArgs{ScoringStrategy: strategy}, nil, feature.Features{})
	harness.Must(tb, err)
	balanced, err := noderesources.NewBalancedAllocation(ctx, &config.NodeResourcesBalancedAllocationArgs{Resources: scored}, nil, feature.Features{})
	harness.Must(tb, err)

	p := &peer{
		ctx:      ctx,
		fit:      fit.(*noderesources.Fit),
		balanced: balanced.(*noderesources.BalancedAllocation),
		next:     mix.Pods(),
		window:   harness.Window[binding]{Size: harness.HeldPods},
	}
	for node := range harness.Nodes(nodes) {
		allocatable := resourceList(node.Capacity)
		allocatable[v1.ResourcePods] = *resource.NewQuantity(harness.PodsPerNode, resource.DecimalSI)
		info := framework.NewNodeInfo(newPod("on-"+node.Name, node.Used))
		info.SetNode(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}, Status: v1.NodeStatus{Allocatable: allocatable}})
		p.nodes = append(p.nodes, info)
	}
	return p
}

func resourceList(size harness.Size) v1.ResourceList {
	return v1.ResourceList{
		v1.ResourceCPU:    *resource.NewMilliQuantity(size.MilliCPU, resource.DecimalSI),
		v1.ResourceMemory: *resource.NewQuantity(size.Memory, resource.BinarySI),
	}
}

func newPod(name string, size harness.Size) *v1.Pod {
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Resources: v1.ResourceRequirements{Requests: resourceList(size)}}}},
	}
}

func (p *peer) Prepare() error {
	p.pod = newPod(p.next())
	return p.window.Trim(func(b binding) error { return b.node.RemovePod(logr.Discard(), b.pod) })
}

func (p *peer) Decide() error {
	best, err := p.rank()
	if err != nil {
		return err
	}
	p.bind(best)
	return nil
}

func (p *peer) bind(node *framework.NodeInfo) {
	node.AddPod(p.pod)
	p.window.Add(binding{p.pod, node})
}

// rank filters and scores every node, and returns the first of the best.
func (p *peer) rank() (*framework.NodeInfo, error) {
	state := framework.NewCycleState()
	if _, status := p.fit.PreFilter(p.ctx, state, p.pod); !status.IsSuccess() {
		return nil, status.AsError()
	}
	p.feasible, p.points = p.feasible[:0], p.points[:0]
	for _, node := range p.nodes {
		if p.fit.Filter(p.ctx, state, p.pod, node).IsSuccess() {
			p.feasible = append(p.feasible, node)
		}
	}
	if len(p.feasible) == 0 {
		return nil, fmt.Errorf("%s fits no node", p.pod.Name)
	}
	for _, scorer := range []framework.PreScorePlugin{p.fit, p.balanced} {
		if status := scorer.PreScore(p.ctx, state, p.pod, p.feasible); !status.IsSuccess() {
			return nil, status.AsError()
		}
	}
	var best *framework.NodeInfo
	var most int64
	for _, node := range p.feasible {
		least, leastStatus := p.fit.Score(p.ctx, state, p.pod, node)
		balanced, balancedStatus := p.balanced.Score(p.ctx, state, p.pod, node)
		if !leastStatus.IsSuccess() || !balancedStatus.IsSuccess() {
			return nil, errors.Join(leastStatus.AsError(), balancedStatus.AsError())
		}
		p.points = append(p.points, points{least, balanced})
		if best == nil || least+balanced > most {
			best, most = node, least+balanced
		}
	}
	return best, nil
}
