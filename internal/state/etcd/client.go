// Package etcd keeps the state in etcd, for several replicas of the daemon.
//
// A replica joins an election, and follows the stored state with a [Tail]. The one that wins gets a [Term],
// which is a store. Each write of a term is a transaction on the condition that the replica's key in the election
// still exists. That key lives on a lease, so etcd itself refuses a leader that has been paused or cut off for too long.
//
// The state is a snapshot and a log of the writes since. docs/state.md describes the keys.
package etcd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input"
)

// ErrUnreachable means that etcd gave no answer in time. Unlike a refusal, that may pass by itself.
var ErrUnreachable = errors.New("etcd does not answer")

// A Client is a connection to etcd, for one prefix.
type Client struct {
	etcd   *clientv3.Client
	config *berth.EtcdConfig
	keys   keys
	// isEmpty is set if the prefix had no key when it was last checked.
	isEmpty bool
	// lastFailure has gRPC's words for the last call that failed. The etcd client turns
	// them into "deadline exceeded", even if they tell of a certificate that is wrong.
	lastFailure atomic.Pointer[string]
}

// Check reads the files that the settings name, and connects to nothing.
func Check(config *berth.EtcdConfig) error {
	_, err := clientConfig(config)
	return err
}

// Connect checks that the prefix is empty or holds a state that this Berth can read. It writes nothing.
func Connect(ctx context.Context, config *berth.EtcdConfig) (*Client, error) {
	c := &Client{config: config, keys: keysUnder(config.Prefix)}
	settings, err := clientConfig(config)
	if err != nil {
		return nil, err
	}
	settings.DialTimeout = c.patience()
	settings.DialOptions = append(settings.DialOptions, grpc.WithChainUnaryInterceptor(c.noteFailure))
	if c.etcd, err = clientv3.New(settings); err != nil { // with a username, this logs in
		return nil, c.explain(err)
	}
	if err := c.checkFormat(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func clientConfig(config *berth.EtcdConfig) (settings clientv3.Config, err error) {
	// By default gRPC waits up to two minutes before it tries a member again.
	reconnect := backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.5, Jitter: 0.2, MaxDelay: 500 * time.Millisecond}
	settings = clientv3.Config{
		Endpoints: config.Endpoints, Username: config.Username, Logger: zap.NewNop(),
		// gRPC pings no more often than this. It also drops a connection whose data stays unacknowledged for the timeout.
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 2 * time.Second,
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 3 * time.Second})},
	}
	if config.UsesTLS() {
		if settings.TLS, err = input.ClientTLS("ca", config.CA); err != nil {
			return settings, err
		}
	}
	if config.TLSCert != "" {
		// The files are read for each connection, so a certificate that was renewed needs no restart.
		settings.TLS.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return input.KeyPair(config.TLSCert, config.TLSKey)
		}
		if _, err := settings.TLS.GetClientCertificate(nil); err != nil {
			return settings, err
		}
	}
	if config.PasswordFile != "" {
		text, err := input.Text(config.PasswordFile, 4096)
		if err != nil {
			return settings, fmt.Errorf("password_file: %w", err)
		}
		if settings.Password = strings.TrimSpace(text); settings.Password == "" || strings.ContainsAny(settings.Password, "\r\n") {
			return settings, fmt.Errorf("password_file: %s holds no password; want one line", config.PasswordFile)
		}
	}
	return settings, nil
}

// Close ends the connection, and all calls on it.
func (c *Client) Close() error {
	if err := c.etcd.Close(); !errors.Is(err, context.Canceled) { // that is how it reports success
		return err
	}
	return nil
}

// patience is how long a call is tried. It outlasts an election among etcd's own members, which takes up to two seconds.
// A longer lease is a sign of a slow etcd, and buys somewhat more.
func (c *Client) patience() time.Duration {
	return min(max(c.config.Lease/2, 2500*time.Millisecond), 5*time.Second)
}

// try makes a call that does no harm if it takes effect twice, until it is answered or the patience is at an end.
// An attempt gets only a part of that time, because a call that a failing member has taken is never answered.
func try[T any](ctx context.Context, c *Client, call func(context.Context) (T, error)) (T, error) {
	const attempts, pause = 3, 50 * time.Millisecond
	// A member that has lost the others is to refuse at once, so that the next attempt goes to another.
	overall, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), c.patience())
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(overall, c.patience()/attempts)
		result, err := call(attempt)
		cancel()
		if err == nil || !mayPass(err) {
			return result, c.explain(err)
		}
		select {
		case <-time.After(pause):
		case <-overall.Done():
			return result, cmp.Or(context.Cause(ctx), c.explain(err))
		}
	}
}

// transact runs a transaction, as [try] does.
func (c *Client) transact(ctx context.Context, conditions []clientv3.Cmp, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	return try(ctx, c, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return c.etcd.Txn(ctx).If(conditions...).Then(ops...).Commit()
	})
}

// get reads, as [try] does.
func (c *Client) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return try(ctx, c, func(ctx context.Context) (*clientv3.GetResponse, error) { return c.etcd.Get(ctx, key, options...) })
}

// mayPass reports whether an error is one of a member that is down, busy or without a leader.
func mayPass(err error) bool {
	code := status.Code(err)
	if refusal, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = refusal.Code()
	}
	// A member that is shutting down gives its own errors the code Unknown.
	_, fromGRPC := status.FromError(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled || code == codes.Unknown && fromGRPC ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) || errors.Is(err, rpctypes.ErrTooManyRequests)
}

func (c *Client) noteFailure(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	if err != nil {
		c.lastFailure.Store(new(status.Convert(err).Message()))
	}
	return err
}

func (c *Client) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case mayPass(err):
		return fmt.Errorf("%w: %s", ErrUnreachable, *cmp.Or(c.lastFailure.Load(), new(err.Error())))
	case errors.Is(err, rpctypes.ErrNoSpace):
		return fmt.Errorf("%w; compact and defragment etcd, and then run etcdctl alarm disarm", err)
	case errors.Is(err, rpctypes.ErrUserEmpty), errors.Is(err, rpctypes.ErrAuthFailed):
		return fmt.Errorf("%w; set username and password_file to those of a user of etcd", err)
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		return fmt.Errorf("%w; Berth's user needs a role that may read and write under %s", err, c.keys.root)
	}
	return err
}
