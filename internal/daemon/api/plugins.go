package api

import (
	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/daemon/metrics"
)

// A plugin is an item of GET /v1/plugins.
type plugin struct {
	berth.PluginInfo
	Latency []metrics.Latency `json:"latency,omitempty"`
}

func (s *server) pluginsWithLatency() []plugin {
	latencies, plugins := s.Metrics.Latencies(), []plugin{}
	for _, p := range s.Scheduler.Plugins() {
		plugins = append(plugins, plugin{p, latencies[engine.PluginRef{Profile: p.Profile, Plugin: p.Name}]})
	}
	return plugins
}
