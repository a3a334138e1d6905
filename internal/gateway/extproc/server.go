// Package extproc is the gateway's front end for Envoy. It implements Envoy's external
// processing (ext_proc) gRPC service, following the Endpoint Picker protocol.
package extproc

import (
	"fmt"

	filter "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	pb "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/gateway"
	"github.com/berth-scheduler/berth/internal/guard"
)

type bodyMode = filter.ProcessingMode_BodySendMode

const (
	fullDuplex = filter.ProcessingMode_FULL_DUPLEX_STREAMED
	streamed   = filter.ProcessingMode_STREAMED
	buffered   = filter.ProcessingMode_BUFFERED
)

// A Front implements the ext_proc service, and reports its health to gRPC health checks.
type Front struct {
	pb.UnimplementedExternalProcessorServer
	config      *berth.GatewayConfig
	router      *gateway.Router
	access      *guard.Access
	bodies      *guard.Bodies
	responded   func(status int)
	defaultMode bodyMode
	health      healthService
}

// New returns a Front. It calls responded with the status of each refusal, and with 200 for each pick.
func New(c *berth.GatewayConfig, router *gateway.Router, access *guard.Access, bodies *guard.Bodies, responded func(status int)) (*Front, error) {
	defaultMode, ok := map[string]bodyMode{"full-duplex-streamed": fullDuplex, "buffered": buffered}[c.BodyMode]
	if !ok {
		return nil, fmt.Errorf(`body_mode is %q; want "full-duplex-streamed" or "buffered"`, c.BodyMode)
	}
	return &Front{config: c, router: router, access: access, bodies: bodies, responded: responded, defaultMode: defaultMode, health: newHealthService()}, nil
}

// Server returns a gRPC server with the ext_proc service and the health service.
func (f *Front) Server() *grpc.Server {
	// Accept messages well over the body limit. An oversized buffered body then gets a 413
	// response instead of a gRPC error.
	options := []grpc.ServerOption{grpc.MaxRecvMsgSize(int(2*f.bodies.Limit) + 1<<20), grpc.WaitForHandlers(true)}
	if config := f.access.TLS(); config != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	}
	s := f.HealthServer(options...)
	pb.RegisterExternalProcessorServer(s, f)
	return s
}

// HealthServer returns a gRPC server with only the health service, for probes that cannot use
// TLS.
func (f *Front) HealthServer(options ...grpc.ServerOption) *grpc.Server {
	s := grpc.NewServer(options...)
	grpc_health_v1.RegisterHealthServer(s, f.health)
	return s
}

// Drain makes readiness checks fail. Liveness checks still pass.
func (f *Front) Drain() {
	for _, name := range readinessNames {
		f.health.SetServingStatus(name, grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	}
}

// Process handles one gRPC stream, which carries Envoy's messages about one HTTP request and
// its response.
func (f *Front) Process(stream pb.ExternalProcessor_ProcessServer) error {
	if err := f.access.CheckToken(append(metadata.ValueFromIncomingContext(stream.Context(), "authorization"), "")[0]); err != nil {
		return status.Error(codes.Unauthenticated, err.Error())
	}
	c := &conversation{Front: f, stream: stream, requestMode: f.defaultMode, responseMode: f.defaultMode}
	defer c.end()
	return c.run()
}
