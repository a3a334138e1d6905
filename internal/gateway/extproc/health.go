package extproc

import (
	"context"
	"slices"

	pb "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// readinessNames are the services that stop serving when the gateway drains. The empty name is the whole
// server, and "inference-extension" is what the Endpoint Picker's charts probe.
var readinessNames = []string{"", "readiness", "inference-extension", pb.ExternalProcessor_ServiceDesc.ServiceName}

// healthNames are the services that a probe may ask about.
var healthNames = append([]string{"liveness"}, readinessNames...)

// healthService is gRPC's own, with two things that gRPC 1.72 lacks.
type healthService struct{ *health.Server }

func newHealthService() healthService {
	h := healthService{health.NewServer()}
	for _, name := range healthNames {
		h.SetServingStatus(name, healthpb.HealthCheckResponse_SERVING)
	}
	return h
}

// List gives the status of every service.
func (h healthService) List(ctx context.Context, _ *healthpb.HealthListRequest) (*healthpb.HealthListResponse, error) {
	statuses := map[string]*healthpb.HealthCheckResponse{}
	for _, name := range healthNames {
		checked, err := h.Check(ctx, &healthpb.HealthCheckRequest{Service: name})
		if err != nil {
			return nil, err
		}
		statuses[name] = checked
	}
	return &healthpb.HealthListResponse{Statuses: statuses}, nil
}

// Watch answers for an unknown name itself, because gRPC's server would keep that name in memory for good.
func (h healthService) Watch(request *healthpb.HealthCheckRequest, stream healthpb.Health_WatchServer) error {
	if slices.Contains(healthNames, request.GetService()) {
		return h.Server.Watch(request, stream)
	}
	if err := stream.Send(&healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVICE_UNKNOWN}); err != nil {
		return err
	}
	<-stream.Context().Done()
	return status.Error(codes.Canceled, "the stream has ended")
}
