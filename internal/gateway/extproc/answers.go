package extproc

import (
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	pb "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	envoy "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/berth-scheduler/berth/internal/gateway"
)

// maxChunk stays under the 64 KB at which some proxies cap a chunk.
const maxChunk = 62_000

type answers []*pb.ProcessingResponse

// A wrapper makes the answer to one kind of message.
type wrapper func(*pb.CommonResponse) *pb.ProcessingResponse

func requestHeaders(r *pb.CommonResponse) *pb.ProcessingResponse {
	return &pb.ProcessingResponse{Response: &pb.ProcessingResponse_RequestHeaders{RequestHeaders: &pb.HeadersResponse{Response: r}}}
}

func requestBody(r *pb.CommonResponse) *pb.ProcessingResponse {
	return &pb.ProcessingResponse{Response: &pb.ProcessingResponse_RequestBody{RequestBody: &pb.BodyResponse{Response: r}}}
}

func responseBody(r *pb.CommonResponse) *pb.ProcessingResponse {
	return &pb.ProcessingResponse{Response: &pb.ProcessingResponse_ResponseBody{ResponseBody: &pb.BodyResponse{Response: r}}}
}

// undecided drops a client's own destination, in case no body follows to be decided on.
func undecided() *pb.CommonResponse {
	return &pb.CommonResponse{ClearRouteCache: true, HeaderMutation: &pb.HeaderMutation{RemoveHeaders: append([]string{gateway.DestinationHeader}, gateway.SteeringHeaders...)}}
}

func setHeader(key, value string) []*core.HeaderValueOption {
	return []*core.HeaderValueOption{{Header: &core.HeaderValue{Key: key, RawValue: []byte(value)}, AppendAction: core.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD}}
}

// decision names the destinations both in a header and in metadata, as the protocol asks.
func decision(wrap wrapper, destinations string) *pb.ProcessingResponse {
	answer := wrap(&pb.CommonResponse{
		ClearRouteCache: true,
		HeaderMutation:  &pb.HeaderMutation{SetHeaders: setHeader(gateway.DestinationHeader, destinations), RemoveHeaders: gateway.SteeringHeaders},
	})
	balancer := &structpb.Struct{Fields: map[string]*structpb.Value{gateway.DestinationHeader: structpb.NewStringValue(destinations)}}
	answer.DynamicMetadata = &structpb.Struct{Fields: map[string]*structpb.Value{"envoy.lb": structpb.NewStructValue(balancer)}}
	return answer
}

// echo gives at least one answer, as even an empty last chunk needs its own.
func echo(wrap wrapper, body []byte, endOfStream bool) (a answers) {
	for len(body) > 0 || a == nil {
		chunk := body[:min(len(body), maxChunk)]
		body = body[len(chunk):]
		streamed := &pb.StreamedBodyResponse{Body: chunk, EndOfStream: endOfStream && len(body) == 0}
		a = append(a, wrap(&pb.CommonResponse{BodyMutation: &pb.BodyMutation{Mutation: &pb.BodyMutation_StreamedResponse{StreamedResponse: streamed}}}))
	}
	return a
}

func immediate(status int, reason string) *pb.ProcessingResponse {
	return &pb.ProcessingResponse{Response: &pb.ProcessingResponse_ImmediateResponse{ImmediateResponse: &pb.ImmediateResponse{
		Status:  &envoy.HttpStatus{Code: envoy.StatusCode(status)},
		Headers: &pb.HeaderMutation{SetHeaders: setHeader("content-type", "application/json")},
		Body:    gateway.ErrorBody(status, reason),
	}}}
}
