package berth

import (
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
)

// PluginInfo describes a loaded plugin.
type PluginInfo struct {
	// Profile is "NAME.shadow" for the instances that run as the shadow of the profile NAME.
	Profile string `json:"profile"`
	Name    string `json:"name"`
	// Roles holds "filter", "scorer" and "picker", as far as the plugin is each.
	Roles []string `json:"roles"`
	// CanaryOf lists the profiles that give a share of their requests to the plugin's profile.
	CanaryOf []string `json:"canary_of,omitempty"`
	// Source is a file's path, "builtin:NAME" or "oci://…"; empty for a plugin given as a Go value.
	Source string `json:"source,omitempty"`
	// Digest and Stale are as in [Fetched], for a plugin from a registry.
	Digest string `json:"digest,omitempty"`
	Stale  bool   `json:"stale,omitempty"`
	// SHA256 and Memory, the bytes that its instances hold, are those of a WebAssembly plugin.
	SHA256   string        `json:"sha256,omitempty"`
	Memory   int64         `json:"memory_bytes,omitempty"`
	Manifest abi.Manifest  `json:"manifest"`
	Health   engine.Health `json:"health"`
}

// Plugins describes the loaded plugins, by profile and in the order of the cycle.
func (s *Scheduler) Plugins() []PluginInfo {
	infos, running := []PluginInfo{}, s.running.Load()
	for _, p := range running.plugins {
		info := PluginInfo{
			Profile: p.profile, Name: p.entry.Name, Roles: slices.Clone(p.roles), CanaryOf: running.profilesWithCanary(p), Source: p.source,
			Digest: p.origin.Digest, Stale: p.origin.Stale, Manifest: p.pool.Manifest(), Health: p.pool.Health(),
		}
		if p.module != nil {
			info.SHA256, info.Memory = p.module.Digest(), p.module.Memory()
		}
		infos = append(infos, info)
	}
	return infos
}
