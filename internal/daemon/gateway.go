package daemon

import (
	"cmp"
	"context"
	"errors"
	"net"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/daemon/metrics"
	"github.com/berth-scheduler/berth/internal/gateway"
	"github.com/berth-scheduler/berth/internal/gateway/extproc"
	"github.com/berth-scheduler/berth/internal/gateway/proxy"
	"github.com/berth-scheduler/berth/internal/guard"
)

// gatewayServers holds the inference gateway: its router, and the two front ends that pass requests to
// it. Nothing runs until startGateway is called.
type gatewayServers struct {
	config  *berth.GatewayConfig
	router  *gateway.Router
	access  *guard.Access
	proxy   *proxy.Proxy
	extProc *extproc.Front
}

// newGatewayServers returns nil without a [gateway] table.
func newGatewayServers(path string, c *berth.GatewayConfig, k *kubernetes, m *metrics.Metrics, logger hclog.Logger) (f *gatewayServers, err error) {
	if c == nil {
		return nil, nil
	}
	defer func() {
		if err != nil {
			f, err = nil, inTable(path, "gateway", err)
		}
	}()
	f = &gatewayServers{config: c}
	// All the gateway's listeners share one token and certificate. Each address is still
	// checked, because one that other machines can reach needs more protection than loopback.
	for _, address := range []string{c.HealthListen, c.ExtProc, c.Listen} {
		if address == "" {
			continue
		}
		access, err := guard.NewAccess(guard.Settings{Listen: address, TokenFile: c.TokenFile, TLSCert: c.TLSCert, TLSKey: c.TLSKey, Insecure: c.Insecure})
		if err != nil {
			return nil, err
		}
		f.access = access
		if access.Warning() != "" {
			logger.Warn(access.Warning(), "address", address)
		}
	}
	var pods gateway.Pods
	if k != nil {
		pods = k.connection.Endpoints
	}
	if f.router, err = gateway.New(c, pods, logger); err != nil {
		return nil, err
	}
	bodies := &guard.Bodies{Limit: c.MaxBody, Timeout: c.ReadTimeout}
	if c.Wait > 0 {
		bodies.Spare = c.MaxWaitingBytes
	}
	f.proxy = proxy.New(c, f.router, f.access, bodies, func(status int) { m.Responded("gateway proxy", status) })
	f.extProc, err = extproc.New(c, f.router, f.access, bodies, func(status int) { m.Responded("gateway ext_proc", status) })
	return f, err
}

func (d *Daemon) startGateway(ctx context.Context) error {
	f := d.gateway
	e, err := d.scheduler.Sibling()
	if err != nil {
		return err
	}
	if err := f.router.Start(e, d.scheduler.Plugins()); err != nil {
		return err
	}
	d.closers = append(d.closers, f.router.Close, func() error { f.proxy.Close(); return nil })
	d.metrics.Add(f.router.Collectors()...)
	return cmp.Or(
		d.listen(ctx, "gateway.listen", f.config.Listen, httpService(d.newHTTPServer(f.proxy, f.access, f.config.ReadTimeout))),
		d.listen(ctx, "gateway.ext_proc", f.config.ExtProc, grpcService(f.extProc.Server())),
		d.listen(ctx, "gateway.health_listen", f.config.HealthListen, grpcService(f.extProc.HealthServer())),
	)
}

func grpcService(s *grpc.Server) service {
	return service{
		serve: func(l net.Listener) error { return s.Serve(l) },
		shutdown: func(ctx context.Context) error {
			cancelForcedStop := context.AfterFunc(ctx, s.Stop)
			s.GracefulStop()
			stoppedInTime := cancelForcedStop()
			if !stoppedInTime {
				return errors.New("gRPC streams were cut off")
			}
			return nil
		},
	}
}
