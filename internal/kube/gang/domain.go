package gang

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/kube/rules"
	"github.com/berth-scheduler/berth/internal/network"
)

// A domain is the nodes that have the same values for some labels as the node of any peer.
// With the labels block and rack, it is the racks that the peers are in. Without labels it is every node.
type domain struct {
	labels []string
	peers  []mirror.GroupPod
}

// replacementDomains lists where a replacement may go, the closest first.
// The levels are the labels of its profile's topology, widest first.
func replacementDomains(t objects.Topology, levels []string, peers, sliceMates []mirror.GroupPod) (domains []domain) {
	if len(sliceMates) > 0 {
		return []domain{{network.Path(levels, t.SliceLevel), sliceMates}}
	}
	for _, path := range t.Widening(levels) {
		if path == nil {
			peers = nil
		}
		domains = append(domains, domain{path, peers})
	}
	return domains
}

// rule returns the domain as the filters take it.
func (d domain) rule(nodes map[string]*corev1.Node) (rule rules.Domain) {
	if len(d.labels) == 0 {
		return rule
	}
	for _, p := range d.peers {
		if node := nodes[seatOf(p).Node]; node != nil {
			rule.Paths = append(rule.Paths, network.Domain(node.Labels, d.labels))
		}
	}
	return rules.Domain{Labels: d.labels, Paths: slices.Compact(slices.Sorted(slices.Values(rule.Paths)))}
}
