// Package discovery finds the addresses of model servers, from a fixed list or from DNS.
package discovery

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/hashicorp/go-hclog"
)

// An Endpoint is a model server.
type Endpoint struct {
	Address string // host:port
	// Labels are added to the labels that the configuration gives the endpoint.
	Labels map[string]string
}

// A Source reports a set of endpoints.
type Source interface {
	// Watch calls report with the complete set of endpoints. The first call must come
	// promptly, even if the set is empty, because the gateway waits for it when it starts.
	// Later calls come whenever the set may have changed. Watch returns when the context ends.
	Watch(ctx context.Context, report func([]Endpoint))
}

// Static is a fixed list of addresses.
type Static []string

// Watch implements [Source].
func (s Static) Watch(ctx context.Context, report func([]Endpoint)) {
	var endpoints []Endpoint
	for _, address := range s {
		endpoints = append(endpoints, Endpoint{Address: address})
	}
	report(endpoints)
	<-ctx.Done()
}

// DNS is a [Source] of all the addresses that a host name resolves to, such as the name of a
// headless Service.
type DNS struct {
	Host, Port string
	Every      time.Duration
	Resolver   *net.Resolver // nil for the system's
	Logger     hclog.Logger
}

// Watch implements [Source]. While the name cannot be resolved, it keeps reporting the last
// answer. Scraping then shows which of those servers are still up.
func (d DNS) Watch(ctx context.Context, report func([]Endpoint)) {
	var known []Endpoint
	for failing := false; ; {
		addresses, err := d.resolve(ctx)
		if err == nil {
			known = nil
			for _, address := range addresses {
				known = append(known, Endpoint{Address: net.JoinHostPort(address.Unmap().String(), d.Port)})
			}
		} else if !failing && ctx.Err() == nil {
			d.Logger.Warn("the endpoints' name cannot be resolved", "name", d.Host, "error", err)
		}
		failing = err != nil
		report(known)
		select {
		case <-ctx.Done():
			return
		case <-time.After(d.Every):
		}
	}
}

func (d DNS) resolve(ctx context.Context) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return d.Resolver.LookupNetIP(ctx, "ip", d.Host)
}
