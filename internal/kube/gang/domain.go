package gang

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/input/topology"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

const modeRequired = "required"

// A domain is the nodes that have the same values for some labels as the node of any peer.
// With the labels block and rack, it is the racks that the peers are in. Without labels it is every node.
type domain struct {
	labels []string
	peers  []mirror.GroupPod
}

// replacementDomains lists where a replacement may go, the closest first.
// The levels are the labels of its profile's topology, widest first.
func replacementDomains(t objects.Topology, levels []string, peers, sliceMates []mirror.GroupPod) (domains []domain) {
	path := func(level string) []string {
		if i := slices.Index(levels, level); i >= 0 {
			return levels[:i+1]
		}
		return []string{level}
	}
	switch {
	case len(sliceMates) > 0:
		return []domain{{path(t.SliceLevel), sliceMates}}
	case t.Mode == modeRequired:
		return []domain{{path(t.Level), peers}}
	case t.Level != "":
		for labels := path(t.Level); len(labels) > 0; labels = labels[:len(labels)-1] {
			domains = append(domains, domain{labels, peers})
		}
	}
	return append(domains, domain{})
}

// matcher returns a function that reports whether a node lies in the domain.
func (d domain) matcher(nodes map[string]*corev1.Node) func(*corev1.Node) bool {
	paths := map[string]bool{}
	for _, p := range d.peers {
		if node := nodes[seatOf(p).Node]; node != nil {
			paths[topology.Domain(node.Labels, d.labels)] = true
		}
	}
	return func(node *corev1.Node) bool {
		return len(d.labels) == 0 || paths[topology.Domain(node.Labels, d.labels)]
	}
}
