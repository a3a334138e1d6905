package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/internal/guard"
)

// A service is a server on one port.
type service struct {
	serve    func(net.Listener) error
	shutdown func(context.Context) error
	key      string
	listener net.Listener
}

func (d *Daemon) bind(ctx context.Context, key, address string) (net.Listener, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; stop what has the port, or change %s", err, key)
	}
	d.closers = append(d.closers, func() error { _ = l.Close(); return nil }) // serving closes it too
	return l, nil
}

// listen binds an address, and adds the service to those that Run serves. If the address is
// empty, the service is not wanted and is shut down instead.
func (d *Daemon) listen(ctx context.Context, key, address string, s service) (err error) {
	if address == "" {
		return s.shutdown(ctx)
	}
	if s.listener, err = d.bind(ctx, key, address); err == nil {
		s.key = key
		d.services = append(d.services, s)
	}
	return err
}

func (d *Daemon) newHTTPServer(h http.Handler, access *guard.Access, readTimeout time.Duration) *http.Server {
	return &http.Server{
		Handler:        h,
		TLSConfig:      access.TLS(),
		ReadTimeout:    readTimeout,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       d.logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	}
}

func httpService(s *http.Server) service {
	secure := s.TLSConfig != nil
	return service{
		serve: func(l net.Listener) error {
			if secure {
				return s.ServeTLS(l, "", "")
			}
			return s.Serve(l)
		},
		shutdown: func(ctx context.Context) error {
			if s.Shutdown(ctx) != nil {
				return errors.Join(fmt.Errorf("requests were still under way after %v", stopTimeout), s.Close())
			}
			return nil
		},
	}
}
