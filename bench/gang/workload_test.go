package gang

import (
	"fmt"

	"github.com/berth-scheduler/berth/bench/harness"
)

const (
	blocks, racksPerBlock, hostsPerRack = 8, 16, 40

	gpu         = "nvidia.com/gpu"
	gpusPerHost = 8
	members     = 256 // of one GPU each
	// heldGangs stay reserved, so that no decision sees the cluster of the one before.
	heldGangs = 8
)

// The last level is not kubernetes.io/hostname, for which Kueue would also match
// taints and selectors on each node: work that Berth's side is not given.
var levels = []string{"block", "rack", "host"}

const preferredLevel = "rack"

type host struct {
	name     string
	labels   map[string]string
	usedGPUs int64
}

// hosts have 0 to 3 GPUs in use, so that some racks hold a gang and some don't.
func hosts() []host {
	random := harness.Rand(0)
	all := make([]host, blocks*racksPerBlock*hostsPerRack)
	for i := range all {
		name, rack := fmt.Sprintf("host-%04d", i), i/hostsPerRack
		all[i] = host{name, map[string]string{
			"block": fmt.Sprintf("block-%d", rack/racksPerBlock),
			"rack":  fmt.Sprintf("rack-%03d", rack),
			"host":  name,
		}, random.Int64N(4)}
	}
	return all
}
