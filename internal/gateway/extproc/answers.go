package extproc

import (
	"maps"
	"slices"
	"strings"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	pb "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	envoy "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/berth-scheduler/berth/internal/gateway"
)

// maxChunk stays under the 64 KB at which some proxies cap a chunk.
const maxChunk = 62_000

type answers []*pb.ProcessingResponse

// An answerBuilder wraps a response as the answer to one kind of message, such as the
// request's headers.
type answerBuilder func(*pb.CommonResponse) *pb.ProcessingResponse

func requestHeaders(r *pb.CommonResponse) *pb.ProcessingResponse {
	return &pb.ProcessingResponse{Response: &pb.ProcessingResponse_RequestHeaders{RequestHeaders: &pb.HeadersResponse{Response: r}}}
}

func requestBody(r *pb.CommonResponse) *pb.ProcessingResponse {
	return &pb.ProcessingResponse{Response: &pb.ProcessingResponse_RequestBody{RequestBody: &pb.BodyResponse{Response: r}}}
}

func responseBody(r *pb.CommonResponse) *pb.ProcessingResponse {
	return &pb.ProcessingResponse{Response: &pb.ProcessingResponse_ResponseBody{ResponseBody: &pb.BodyResponse{Response: r}}}
}

// stripRoutingHeaders answers the request's headers before an endpoint has been picked. It
// removes any destination that the client set. Otherwise that destination would be used if no
// body followed.
func stripRoutingHeaders() *pb.CommonResponse {
	return &pb.CommonResponse{ClearRouteCache: true, HeaderMutation: &pb.HeaderMutation{RemoveHeaders: gateway.SteeringHeaders}}
}

func setHeaders(headers map[string]string) (options []*core.HeaderValueOption) {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		options = append(options, &core.HeaderValueOption{
			Header: &core.HeaderValue{Key: name, RawValue: []byte(headers[name])}, AppendAction: core.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
		})
	}
	return options
}

// destinationAnswer tells Envoy where to send the request. The protocol requires the
// destinations both in a header and in metadata.
func destinationAnswer(build answerBuilder, route *gateway.Route, withFallbacks bool) *pb.ProcessingResponse {
	destinations := route.Destinations[0]
	if withFallbacks {
		destinations = strings.Join(route.Destinations, ",")
	}
	set := map[string]string{gateway.DestinationHeader: destinations}
	if prefiller := route.Prefiller(); prefiller != "" {
		set[gateway.PrefillerHeader] = prefiller
	}
	if key := route.APIKey(); key != "" {
		set["authorization"] = "Bearer " + key
	}
	// A header that is set is not removed as well, because proxies differ in which of the two they do first.
	removed := slices.DeleteFunc(slices.Clone(gateway.SteeringHeaders), func(name string) bool { return set[name] != "" })
	answer := build(&pb.CommonResponse{ClearRouteCache: true, HeaderMutation: &pb.HeaderMutation{SetHeaders: setHeaders(set), RemoveHeaders: removed}})
	balancer := &structpb.Struct{Fields: map[string]*structpb.Value{gateway.DestinationHeader: structpb.NewStringValue(destinations)}}
	answer.DynamicMetadata = &structpb.Struct{Fields: map[string]*structpb.Value{"envoy.lb": structpb.NewStructValue(balancer)}}
	return answer
}

// echo sends a body back to Envoy in chunks. It returns at least one answer, because even an
// empty last chunk must be answered.
func echo(build answerBuilder, body []byte, endOfStream bool) (a answers) {
	for len(body) > 0 || a == nil {
		chunk := body[:min(len(body), maxChunk)]
		body = body[len(chunk):]
		streamed := &pb.StreamedBodyResponse{Body: chunk, EndOfStream: endOfStream && len(body) == 0}
		a = append(a, build(&pb.CommonResponse{BodyMutation: &pb.BodyMutation{Mutation: &pb.BodyMutation_StreamedResponse{StreamedResponse: streamed}}}))
	}
	return a
}

// ownAnswer has Envoy answer the client itself, and send the request nowhere.
func ownAnswer(status int, headers map[string]string, body []byte) *pb.ProcessingResponse {
	return &pb.ProcessingResponse{Response: &pb.ProcessingResponse_ImmediateResponse{ImmediateResponse: &pb.ImmediateResponse{
		Status:  &envoy.HttpStatus{Code: envoy.StatusCode(status)},
		Headers: &pb.HeaderMutation{SetHeaders: setHeaders(headers)},
		Body:    body,
	}}}
}
