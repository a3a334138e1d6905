package replica

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/daemon/api"
	"github.com/berth-scheduler/berth/internal/state/etcd"
)

// Digests are the same on replicas that would decide alike.
type Digests struct{ configuration, plugins string }

// DigestsOf covers the settings that bear on decisions, and the digest of the candidates file. It leaves out
// addresses and paths, which may differ from machine to machine, and how the TOML file is written.
// It covers the names and rights of tokens. It leaves out their secrets, because every token may read the digests.
func DigestsOf(c berth.Config, candidates [sha256.Size]byte, loaded []berth.PluginInfo) Digests {
	modules := map[string]string{}
	for _, p := range loaded {
		if p.Digest != "" {
			modules[p.Source] = p.SHA256
		} else if p.SHA256 != "" {
			modules[filepath.Base(p.Source)] = p.SHA256
		}
	}
	tokens := map[string]berth.TokenConfig{}
	for name, token := range c.Tokens {
		token.File = ""
		tokens[name] = token
	}
	return Digests{
		configuration: digest(struct {
			Policy     berth.Config
			Candidates [sha256.Size]byte
		}{berth.Config{MetricsTTL: c.MetricsTTL, Limits: c.Limits, Profiles: c.Profiles, Queueing: c.Queueing, Queues: c.Queues, Tokens: tokens}, candidates}),
		plugins: digest(modules),
	}
}

func digest[T any](value T) string {
	spelled, _ := json.Marshal(value) // a configuration that was read from TOML and loaded holds nothing that JSON cannot
	return fmt.Sprintf("%.6x", sha256.Sum256(spelled))
}

// peers tells the other replicas what this one runs, and compares that with what they run.
type peers struct {
	logger  hclog.Logger
	changed chan struct{}

	mu      sync.Mutex
	self    etcd.Member
	members []etcd.Member
	// differences says, by URL, in what each of the others differs.
	differences map[string]string
	hasTwin     bool
}

func (p *peers) init(url string, d Digests, logger hclog.Logger) {
	p.logger, p.changed, p.self.URL = logger, make(chan struct{}, 1), url
	p.setDigests(d)
}

func (p *peers) setDigests(d Digests) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.self.Configuration, p.self.Plugins = d.configuration, d.plugins
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *peers) own() etcd.Member {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.self
}

// publish keeps etcd up to date until the context ends.
func (p *peers) publish(ctx context.Context, membership *etcd.Membership) {
	for ctx.Err() == nil {
		var retry <-chan time.Time
		if membership.Describe(ctx, p.own()) != nil {
			retry = time.After(time.Second)
		}
		select {
		case <-ctx.Done():
		case <-p.changed:
		case <-retry:
		}
	}
}

// compare logs each difference when it begins, and when it ends.
func (p *peers) compare(members []etcd.Member) {
	p.mu.Lock()
	defer p.mu.Unlock()
	differences, selves := map[string]string{}, 0
	for _, m := range members {
		if m.URL == p.self.URL {
			selves++
		} else if in := difference(p.self, m); in != "" {
			differences[m.URL] = in
			if in != p.differences[m.URL] {
				p.logger.Warn("another replica differs from this one, so a failover may change the decisions", "replica", m.URL, "in", in)
			}
		}
	}
	if len(differences) == 0 && len(p.differences) > 0 {
		p.logger.Info("no replica differs from this one any more")
	}
	if selves > 1 && !p.hasTwin {
		p.logger.Warn("two replicas have this address; unless this one was restarted a moment ago, give each its own etcd.advertise", "advertise", p.self.URL)
	}
	p.members, p.differences, p.hasTwin = members, differences, selves > 1
}

func difference(a, b etcd.Member) string {
	switch {
	case a.Configuration != b.Configuration && a.Plugins != b.Plugins:
		return "configuration and plugins"
	case a.Configuration != b.Configuration:
		return "configuration"
	case a.Plugins != b.Plugins:
		return "plugins"
	}
	return ""
}

func (p *peers) count() (replicas, differing int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.members), len(p.differences)
}

func (p *peers) list() []api.Replica {
	p.mu.Lock()
	defer p.mu.Unlock()
	list := make([]api.Replica, len(p.members))
	for i, m := range p.members {
		list[i] = api.Replica(m)
	}
	return list
}
