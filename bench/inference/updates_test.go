package inference

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/gateway-api-inference-extension/pkg/epp/framework/interface/datalayer"
	framework "sigs.k8s.io/gateway-api-inference-extension/pkg/epp/framework/interface/scheduling"

	"github.com/berth-scheduler/berth/bench/harness"
)

// timed puts all of a side's work on the clock, with the updates of every endpoint's metrics.
type timed struct{ harness.Side }

func (timed) Prepare() error { return nil }

func (t timed) Decide() error {
	if err := t.Side.Prepare(); err != nil {
		return err
	}
	return t.Side.Decide()
}

// A scrapingPeer updates metrics as the Endpoint Picker does. Its extractor stores a changed
// copy of an endpoint's metrics, and its director gives the scheduler a copy of each endpoint.
type scrapingPeer struct {
	*peer
	store []*datalayer.ModelServer
}

func newScrapingPeer(p *peer) *scrapingPeer {
	s := &scrapingPeer{peer: p}
	for _, e := range p.endpoints {
		s.store = append(s.store, datalayer.NewEndpoint(e.GetMetadata(), e.GetMetrics()))
	}
	return s
}

func (s *scrapingPeer) Prepare() error {
	for i, e := range s.store {
		metrics := e.GetMetrics().Clone()
		metrics.WaitingQueueSize, metrics.KVCacheUsagePercent = s.traffic.load()
		e.UpdateMetrics(metrics)
		s.endpoints[i] = framework.NewEndpoint(e.GetMetadata(), e.GetMetrics(), e.GetAttributes())
	}
	s.drawRequest()
	return nil
}

func BenchmarkWithUpdates(b *testing.B) {
	for _, n := range []int{8, 100, 5000} {
		b.Run(fmt.Sprintf("endpoints=%d/side=peer", n), func(b *testing.B) {
			harness.Measure(b, timed{newScrapingPeer(newPeer(b.Context(), n, 1))}, warmUp)
		})
		b.Run(fmt.Sprintf("endpoints=%d/side=berth", n), func(b *testing.B) {
			harness.Measure(b, timed{newGateway(b, n)}, warmUp)
		})
	}
}

func TestBothSidesPickAlikeWithUpdates(t *testing.T) {
	theirs, ours := newScrapingPeer(newPeer(t.Context(), 200, 1)), newGateway(t, 200)
	for range 200 {
		require.NoError(t, timed{theirs}.Decide())
		require.NoError(t, timed{ours}.Decide())
		require.Equal(t, theirs.picked[0].GetMetadata().NamespacedName.Name, ours.Decision.Placements[0].Candidate)
	}
}
