package berth

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
)

// This file lists the keys of berth.toml. A key that is not read here is an error.

func readConfig(t *table) Config {
	defer t.finish()
	server := t.table("server")
	c := Config{
		PluginDir:   t.path("plugin_dir", defaultPluginDir),
		CacheDir:    t.path("cache_dir", ""),
		MetricsTTL:  t.duration("metrics_ttl"),
		ResultCache: t.sizeOrOff("result_cache"),
		Limits:      readLimitsTable(t),
		Server:      readServer(server),
		Queueing:    readQueueing(t.table("queueing")),
		Queues:      readQueues(t.table("queues")),
		Rollback:    readRollback(t.table("rollback")),
		Profiles:    map[string]Profile{},
	}
	profiles := t.table("profiles")
	for _, name := range slices.Sorted(maps.Keys(profiles.values)) {
		c.Profiles[name] = readProfile(profiles.table(name))
	}
	c.Gateway = readGateway(t.table("gateway"), c.Profiles)
	c.Kubernetes = readKubernetes(t.table("kubernetes"), c.Profiles)
	c.Etcd = readEtcd(t.table("etcd"))
	c.Tokens = readTokens(t, c.Queues)
	if c.Etcd != nil && server.has("state_dir") {
		t.found.add("server.state_dir", errors.New("[etcd] holds the state in place of a folder; remove one of the two. berth state export and import move the state between them"))
	}
	if c.Etcd != nil && c.Kubernetes != nil {
		t.found.add("etcd", errors.New("it cannot be used with [kubernetes], whose replicas share their state through the cluster; remove one of the two"))
	}
	return c
}

func readLimitsTable(parent *table) Limits {
	t := parent.table("limits")
	defer t.finish()
	return readLimits(t)
}

func readLimits(t *table) Limits {
	return Limits{Timeout: t.duration("timeout"), Memory: t.size("memory"), CompileTimeout: t.duration("compile_timeout"), CompileMemory: t.size("compile_memory")}
}

func readProfile(t *table) (p Profile) {
	defer t.finish()
	p.StrictSpec, p.Shadow, p.Canary = t.boolean("strict_spec"), t.text("shadow"), readCanary(t)
	p.Filters, p.Scorers = readEntries(t, "filters"), readEntries(t, "scorers")
	if picker := t.table("picker"); picker.values != nil {
		p.Picker = new(readEntry(picker))
	}
	return p
}

func readEntries(t *table, name string) (entries []Entry) {
	for _, each := range t.tables(name) {
		entries = append(entries, readEntry(each))
	}
	return entries
}

func readEntry(t *table) Entry {
	defer t.finish()
	own, nested := readLimits(t), readLimitsTable(t)
	e := Entry{
		Plugin:     t.text("plugin"),
		Source:     t.text("source"),
		Name:       t.text("name"),
		Config:     t.json("config"),
		Limits:     own.Or(nested),
		SHA256:     t.text("sha256"),
		OnError:    engine.OnError(t.text("on_error")),
		Weight:     t.number("weight"),
		Normalize:  abi.Normalizer(t.text("normalize")),
		Range:      (*abi.Range)(t.pair("range")),
		OutOfRange: engine.OutOfRange(t.text("out_of_range")),
		Reverse:    t.boolean("reverse"),
	}
	if own.Timeout != 0 && nested.Timeout != 0 || own.Memory != 0 && nested.Memory != 0 ||
		own.CompileTimeout != 0 && nested.CompileTimeout != 0 || own.CompileMemory != 0 && nested.CompileMemory != 0 {
		t.found.add(t.key, fmt.Errorf("a limit is set both on the entry and in its limits; keep one"))
	}
	return e
}
