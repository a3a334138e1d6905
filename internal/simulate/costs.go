package simulate

import (
	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

// costs needs no lock, as a replay makes one call at a time.
type costs map[engine.PluginRef]*Plugin

func (c costs) entry(ref engine.PluginRef) *Plugin {
	if c[ref] == nil {
		c[ref] = &Plugin{Profile: ref.Profile, Name: ref.Plugin}
	}
	return c[ref]
}

func (c costs) observer() berth.Observer {
	return berth.Observer{
		Called: func(e engine.CallEvent) {
			p := c.entry(e.PluginRef)
			p.Calls++
			p.Seconds += e.Duration.Seconds()
		},
		Clamped: func(e engine.ClampEvent) { c.entry(e.PluginRef).Clamps += e.Scores },
		Faulted: func(e engine.FaultEvent) {
			p := c.entry(e.PluginRef)
			p.Faults++
			p.LastFault = e.Fault.Error()
		},
	}
}

func (c costs) of(loaded []berth.PluginInfo) []Plugin {
	plugins := make([]Plugin, len(loaded))
	for i, info := range loaded {
		plugins[i] = *c.entry(engine.PluginRef{Profile: info.Profile, Plugin: info.Name})
		plugins[i].SHA256, plugins[i].Seconds = info.SHA256, rounded(plugins[i].Seconds)
	}
	return plugins
}
