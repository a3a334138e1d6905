package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/gateway/discovery"
	"github.com/berth-scheduler/berth/internal/gateway/scrape"
	"github.com/berth-scheduler/berth/internal/guard"
)

// A group is one [[gateway.endpoints]] table: endpoints that share a source and their
// settings.
type group struct {
	berth.EndpointsConfig
	source  discovery.Source
	scraper *scrape.Scraper
	key     *guard.Key

	// The pool's mutex guards these two.
	isEmpty bool
	// lastCatalog is that of the endpoint that left last, or else has only what the settings name.
	lastCatalog catalog
}

// Pods returns a source of the Kubernetes pods that match a group's selector.
type Pods func(berth.EndpointsConfig) (discovery.Source, error)

func newGroups(c *berth.GatewayConfig, pods Pods, transport http.RoundTripper, logger hclog.Logger) (groups []*group, err error) {
	if len(c.Endpoints) == 0 {
		return nil, errors.New("there are no endpoints; add [[gateway.endpoints]] with addresses, dns or selector")
	}
	for i, e := range c.Endpoints {
		g := &group{EndpointsConfig: e, key: &guard.Key{Setting: "api_key_file", Path: e.APIKeyFile}}
		g.lastCatalog.index(g)
		var sourceErr error
		g.source, sourceErr = sourceOf(e, c.ResolveEvery, pods, logger)
		g.scraper, err = scrape.New(scrape.Settings{Transport: transport, Engine: e.Engine, MetricsPath: e.MetricsPath, Overrides: e.Metrics, Key: g.key.Text})
		if err := cmp.Or(sourceErr, err, g.key.Refresh(), (&berth.Candidate{ID: "any", Labels: e.Labels}).Validate(), checkRole(c, e.Labels)); err != nil {
			return nil, fmt.Errorf("endpoints[%d]: %w", i, err)
		}
		if c.PrefillProfile == "" && !slices.Contains(decodeRoles, e.Labels[roleLabel]) {
			logger.Warn("without prefill_profile, an endpoint gets whole requests whatever its role is", "endpoints", i, "role", e.Labels[roleLabel])
		}
		groups = append(groups, g)
	}
	return groups, nil
}

// Keys returns the servers' own API keys, so that they can be read again when their files change.
func (p *pool) Keys() (keys []*guard.Key) {
	for _, g := range p.groups {
		keys = append(keys, g.key)
	}
	return keys
}

func sourceOf(e berth.EndpointsConfig, resolveEvery time.Duration, pods Pods, logger hclog.Logger) (_ discovery.Source, err error) {
	switch given := [...]bool{len(e.Addresses) > 0, e.DNS != "", e.Selector != ""}; {
	case e.Selector == "" && (e.Namespace != "" || e.Port != 0):
		return nil, errors.New("namespace and port go with a selector")
	case given == [...]bool{true, false, false}:
		for _, address := range e.Addresses {
			err = cmp.Or(err, checkAddress(address))
		}
		return discovery.Static(e.Addresses), err
	case given == [...]bool{false, true, false}:
		host, port, _ := net.SplitHostPort(e.DNS)
		return discovery.DNS{Host: host, Port: port, Every: resolveEvery, Logger: logger}, checkAddress(e.DNS)
	case given != [...]bool{false, false, true}:
		return nil, errors.New("want one of addresses, dns and selector")
	case pods == nil:
		return nil, errors.New("a selector needs a [kubernetes] table; set gateway_only = true there if Berth is not to schedule pods")
	}
	return pods(e)
}

func checkAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if number, _ := net.LookupPort("tcp", port); err != nil || host == "" || number == 0 {
		return fmt.Errorf(`%q is no address; want a host and a port, such as "10.0.0.5:8000"`, address)
	}
	return nil
}
