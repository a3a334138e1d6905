package gang

import (
	"encoding/json"
	"testing"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/bench/harness"
)

func newBerth(tb testing.TB) *harness.Stream {
	config, err := json.Marshal(map[string]any{"levels": levels})
	harness.Must(tb, err)
	spec, err := json.Marshal(map[string]string{"mode": "preferred", "level": preferredLevel})
	harness.Must(tb, err)

	s := harness.Open(tb, berth.Profile{Picker: &berth.Entry{Plugin: "topology", Config: config}})
	for _, h := range hosts() {
		harness.Must(tb, s.Put(berth.Candidate{
			ID:       h.name,
			Labels:   h.labels,
			Capacity: resourcesOf(gpusPerHost, harness.PodsPerNode),
			Used:     resourcesOf(h.usedGPUs, 1),
		}))
	}
	id := harness.Names("gang")
	return harness.NewStream(tb.Context(), s, heldGangs, func() berth.Request {
		return berth.Request{ID: id(), Count: members, Demand: resourcesOf(1, 1), Spec: map[string]json.RawMessage{"topology": spec}}
	})
}

func resourcesOf(gpus, pods int64) berth.Resources {
	return berth.Resources{gpu: berth.Units(gpus), "pods": berth.Units(pods)}
}
