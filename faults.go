package berth

import (
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/diagnostics/lograte"
)

// withFaultLog returns an observer that also logs what plugins do wrong.
func withFaultLog(observer Observer, logger hclog.Logger) Observer {
	logs, logging := faultLogs{logger: logger, byPlugin: map[engine.PluginRef]*lograte.Log{}}, observer
	logging.Faulted = func(e engine.FaultEvent) {
		if !e.Fault.Logged {
			logs.of(e.PluginRef).Fault("plugin failed", e.Fault, "hook", e.Hook)
		}
		if observer.Faulted != nil {
			observer.Faulted(e)
		}
	}
	logging.Impure = func(e engine.ImpureEvent) {
		logger.Warn(`the plugin calls itself pure but is not, so its results are no longer cached; give it the class "stateless"`,
			"profile", e.Profile, "plugin", e.Plugin, "evidence", e.Evidence)
		if observer.Impure != nil {
			observer.Impure(e)
		}
	}
	return logging
}

type faultLogs struct {
	logger   hclog.Logger
	mu       sync.Mutex
	byPlugin map[engine.PluginRef]*lograte.Log
}

func (l *faultLogs) of(plugin engine.PluginRef) *lograte.Log {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byPlugin[plugin] == nil {
		l.byPlugin[plugin] = lograte.New(l.logger.With("profile", plugin.Profile, "plugin", plugin.Plugin))
	}
	return l.byPlugin[plugin]
}
