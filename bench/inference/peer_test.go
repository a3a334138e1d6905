package inference

import (
	"context"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/gateway-api-inference-extension/pkg/epp/framework/interface/datalayer"
	framework "sigs.k8s.io/gateway-api-inference-extension/pkg/epp/framework/interface/scheduling"
	"sigs.k8s.io/gateway-api-inference-extension/pkg/epp/framework/plugins/scheduling/picker"
	"sigs.k8s.io/gateway-api-inference-extension/pkg/epp/framework/plugins/scheduling/profile"
	"sigs.k8s.io/gateway-api-inference-extension/pkg/epp/framework/plugins/scheduling/scorer/kvcacheutilization"
	"sigs.k8s.io/gateway-api-inference-extension/pkg/epp/framework/plugins/scheduling/scorer/loraaffinity"
	"sigs.k8s.io/gateway-api-inference-extension/pkg/epp/framework/plugins/scheduling/scorer/queuedepth"
	"sigs.k8s.io/gateway-api-inference-extension/pkg/epp/scheduling"
)

const profileName = "default"

// A peer is the Endpoint Picker's scheduler. Its endpoints are built once and
// changed in place, so no copy of them is on the clock.
type peer struct {
	ctx       context.Context
	scheduler *scheduling.Scheduler
	endpoints []framework.Endpoint
	traffic   traffic

	request *framework.LLMRequest
	picked  []framework.Endpoint
}

// newPeer returns a peer that picks the best picks of n endpoints.
func newPeer(ctx context.Context, n, picks int) *peer {
	policy := scheduling.NewSchedulerProfile().WithScorers(
		scheduling.NewWeightedScorer(queuedepth.NewQueueScorer(), queueWeight),
		scheduling.NewWeightedScorer(kvcacheutilization.NewKVCacheUtilizationScorer(), cacheWeight),
		scheduling.NewWeightedScorer(loraaffinity.NewLoraAffinityScorer(), loraWeight),
	).WithPicker(picker.NewMaxScorePicker(picks))
	config := scheduling.NewSchedulerConfig(profile.NewSingleProfileHandler(), map[string]framework.SchedulerProfile{profileName: policy})
	p := &peer{
		ctx:       logr.NewContext(ctx, logr.Discard()), // the cheapest logger there is
		scheduler: scheduling.NewSchedulerWithConfig(config),
		traffic:   newTraffic(),
	}
	for _, e := range endpoints(n) {
		metadata := &datalayer.EndpointMetadata{NamespacedName: types.NamespacedName{Name: e.name}}
		metrics := &datalayer.Metrics{ActiveModels: set(e.active), WaitingModels: set(e.waiting), MaxActiveModels: maxAdapters}
		p.endpoints = append(p.endpoints, framework.NewEndpoint(metadata, metrics, nil))
	}
	return p
}

func set(names []string) map[string]int {
	members := map[string]int{}
	for _, name := range names {
		members[name] = 1
	}
	return members
}

func (p *peer) Prepare() error {
	for _, e := range p.endpoints {
		metrics := e.GetMetrics()
		metrics.WaitingQueueSize, metrics.KVCacheUsagePercent = p.traffic.load()
	}
	p.drawRequest()
	return nil
}

func (p *peer) drawRequest() {
	id, model := p.traffic.request()
	p.request = &framework.LLMRequest{RequestId: id, TargetModel: model}
}

func (p *peer) Decide() error {
	result, err := p.scheduler.Schedule(p.ctx, p.request, p.endpoints)
	if err != nil {
		return err
	}
	p.picked = result.ProfileResults[profileName].TargetEndpoints
	return nil
}
