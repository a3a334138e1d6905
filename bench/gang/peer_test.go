package gang

import (
	"context"
	"errors"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/cache/scheduler"
	"sigs.k8s.io/kueue/pkg/resources"
	"sigs.k8s.io/kueue/pkg/workload"

	"github.com/berth-scheduler/berth/bench/harness"
)

const flavor, topology, queue, podSet = "gpus", "network", "training", "workers"

// A peer places on one snapshot of Kueue's cache. Kueue itself takes a new one
// for each cycle, which is left off the clock.
type peer struct {
	queue   *scheduler.ClusterQueueSnapshot
	request scheduler.FlavorTASRequests
	window  harness.Window[workload.Usage]

	placed workload.TASFlavorUsage
}

func newPeer(tb testing.TB) *peer {
	ctx := logr.NewContext(tb.Context(), logr.Discard())
	cache := newCache()
	harness.Must(tb, cache.AddClusterQueue(ctx, clusterQueue()))
	snapshot, err := cache.Snapshot(ctx)
	harness.Must(tb, err)
	return &peer{
		queue:  snapshot.ClusterQueue(queue),
		window: harness.Window[workload.Usage]{Size: heldGangs},
		request: scheduler.FlavorTASRequests{{
			PodSet:            &kueue.PodSet{Name: podSet, Count: members, TopologyRequest: &kueue.PodSetTopologyRequest{Preferred: new(preferredLevel)}},
			SinglePodRequests: resources.Requests{gpu: 1},
			Count:             members,
			Flavor:            flavor,
		}},
	}
}

// emptyAPI is an API server without local queues or workloads, which the cache
// lists when it is given a cluster queue. Placement never calls it.
type emptyAPI struct{ client.Client }

func (emptyAPI) List(context.Context, client.ObjectList, ...client.ListOption) error { return nil }

func newCache() *scheduler.Cache {
	cache, log := scheduler.New(emptyAPI{}), logr.Discard()
	network := &kueue.Topology{ObjectMeta: metav1.ObjectMeta{Name: topology}}
	for _, level := range levels {
		network.Spec.Levels = append(network.Spec.Levels, kueue.TopologyLevel{NodeLabel: level})
	}
	cache.AddOrUpdateTopology(log, network)
	cache.AddOrUpdateResourceFlavor(log, &kueue.ResourceFlavor{
		ObjectMeta: metav1.ObjectMeta{Name: flavor},
		Spec:       kueue.ResourceFlavorSpec{TopologyName: new(kueue.TopologyReference(topology))},
	})
	for _, h := range hosts() {
		cache.TASCache().SyncNode(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: h.name, Labels: h.labels},
			Status: corev1.NodeStatus{
				Allocatable: corev1.ResourceList{gpu: quantity(gpusPerHost), corev1.ResourcePods: quantity(harness.PodsPerNode)},
				Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			},
		})
		used := corev1.ResourceRequirements{Requests: corev1.ResourceList{gpu: quantity(h.usedGPUs)}}
		cache.TASCache().Update(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "on-" + h.name},
			Spec:       corev1.PodSpec{NodeName: h.name, Containers: []corev1.Container{{Resources: used}}},
		}, log)
	}
	return cache
}

func clusterQueue() *kueue.ClusterQueue {
	quota := kueue.ResourceQuota{Name: gpu, NominalQuota: quantity(blocks * racksPerBlock * hostsPerRack * gpusPerHost)}
	return &kueue.ClusterQueue{
		ObjectMeta: metav1.ObjectMeta{Name: queue},
		Spec: kueue.ClusterQueueSpec{ResourceGroups: []kueue.ResourceGroup{{
			CoveredResources: []corev1.ResourceName{gpu},
			Flavors:          []kueue.FlavorQuotas{{Name: flavor, Resources: []kueue.ResourceQuota{quota}}},
		}}},
	}
}

func quantity(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.DecimalSI) }

func (p *peer) Prepare() error {
	return p.window.Trim(func(usage workload.Usage) error {
		p.queue.RemoveUsage(usage)
		return nil
	})
}

func (p *peer) Decide() error {
	result := p.queue.TASFlavors[flavor].FindTopologyAssignmentsForFlavor(p.request)
	if failure := result.Failure(); failure != nil {
		return errors.New(failure.Reason)
	}
	domains := result[podSet].TopologyAssignment.Domains
	p.placed = make(workload.TASFlavorUsage, len(domains))
	for i, domain := range domains {
		p.placed[i] = workload.TopologyDomainRequests{Values: domain.Values, SinglePodRequests: p.request[0].SinglePodRequests, Count: domain.Count}
	}
	usage := workload.Usage{TAS: workload.TASUsage{flavor: p.placed}}
	p.queue.AddUsage(usage)
	p.window.Add(usage)
	return nil
}
