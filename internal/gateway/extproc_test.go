package gateway_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filter "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	pb "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/berth-scheduler/berth/internal/gateway"
	"github.com/berth-scheduler/berth/internal/gateway/extproc"
)

func (r rig) extProc(mode string, secure credentials.TransportCredentials) (*grpc.ClientConn, *extproc.Front) {
	front, err := extproc.New(r.Router, r.access, r.bodies, mode, func(int) {})
	require.NoError(r.t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(r.t, err)
	s := front.Server()
	go func() { _ = s.Serve(listener) }()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(secure), grpc.WithNoProxy())
	require.NoError(r.t, err)
	r.t.Cleanup(func() {
		assert.NoError(r.t, conn.Close())
		s.Stop()
	})
	return conn, front
}

type message = *pb.ProcessingRequest

func headers(end bool, more ...string) message {
	list := []*core.HeaderValue{{Key: ":path", RawValue: []byte("/v1/completions?x=1")}}
	for i := 0; i < len(more); i += 2 {
		list = append(list, &core.HeaderValue{Key: more[i], Value: more[i+1]})
	}
	return &pb.ProcessingRequest{Request: &pb.ProcessingRequest_RequestHeaders{RequestHeaders: &pb.HttpHeaders{Headers: &core.HeaderMap{Headers: list}, EndOfStream: end}}}
}

func body(text string, end bool) message {
	return &pb.ProcessingRequest{Request: &pb.ProcessingRequest_RequestBody{RequestBody: &pb.HttpBody{Body: []byte(text), EndOfStream: end}}}
}

func responseHeaders(end bool) message {
	return &pb.ProcessingRequest{Request: &pb.ProcessingRequest_ResponseHeaders{ResponseHeaders: &pb.HttpHeaders{EndOfStream: end}}}
}

func responseBody(text string, end bool) message {
	return &pb.ProcessingRequest{Request: &pb.ProcessingRequest_ResponseBody{ResponseBody: &pb.HttpBody{Body: []byte(text), EndOfStream: end}}}
}

var (
	trailers         = &pb.ProcessingRequest{Request: &pb.ProcessingRequest_RequestTrailers{RequestTrailers: new(pb.HttpTrailers)}}
	responseTrailers = &pb.ProcessingRequest{Request: &pb.ProcessingRequest_ResponseTrailers{ResponseTrailers: new(pb.HttpTrailers)}}
)

func withMetadata(m message, namespace, suffix string, value any) message {
	fields, _ := structpb.NewStruct(map[string]any{gateway.DestinationHeader + suffix: value})
	m.MetadataContext = &core.Metadata{FilterMetadata: map[string]*structpb.Struct{namespace: fields}}
	return m
}

func hinted(m message, subset any) message {
	return withMetadata(m, "envoy.lb.subset_hint", "-subset", subset)
}

// inMode adds protocol_config as Envoy encodes it: field 11, with the two body modes as its fields 1 and 2.
func inMode(m message, mode filter.ProcessingMode_BodySendMode) message {
	return inModes(m, mode, mode)
}

func inModes(m message, request, response filter.ProcessingMode_BodySendMode) message {
	m.ProtoReflect().SetUnknown([]byte{11<<3 | 2, 4, 1 << 3, byte(request), 2 << 3, byte(response)})
	return m
}

// describe summarizes an answer in a few words, and returns the bytes that it forwards.
func describe(t *testing.T, a *pb.ProcessingResponse) (words, forwarded string) {
	if refusal := a.GetImmediateResponse(); refusal != nil {
		assert.Contains(t, string(refusal.GetBody()), `"message"`)
		return fmt.Sprint(int(refusal.GetStatus().GetCode())), ""
	}
	words = string(a.ProtoReflect().WhichOneof(a.ProtoReflect().Descriptor().Oneofs().Get(0)).Name())
	for _, common := range []*pb.CommonResponse{a.GetRequestHeaders().GetResponse(), a.GetRequestBody().GetResponse(), a.GetResponseBody().GetResponse()} {
		for _, set := range common.GetHeaderMutation().GetSetHeaders() {
			to := string(set.GetHeader().GetRawValue())
			assert.Equal(t, gateway.DestinationHeader, set.GetHeader().GetKey())
			assert.Equal(t, core.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD, set.GetAppendAction())
			assert.True(t, common.GetClearRouteCache())
			assert.Equal(t, map[string]any{"envoy.lb": map[string]any{gateway.DestinationHeader: to}}, a.GetDynamicMetadata().AsMap())
			words += " to " + to
		}
		if chunk := common.GetBodyMutation().GetStreamedResponse(); chunk != nil {
			words, forwarded = fmt.Sprint(words, " ", len(chunk.GetBody()), map[bool]string{true: " end"}[chunk.GetEndOfStream()]), string(chunk.GetBody())
		}
	}
	return words, forwarded
}

func TestTheProtocol(t *testing.T) {
	servers := queues(t, 6, 9)
	a, b := servers[0].address, servers[1].address
	r := start(t, "max_body = '200KiB'\npriorities = { batch = -1 }"+endpoints(servers...))
	conn, _ := r.extProc("full-duplex-streamed", insecure.NewCredentials())
	old, _ := r.extProc("buffered", insecure.NewCredentials())
	small, large, decided := completion("m", "hi"), completion("m", strings.Repeat("x", 130_000)), "request_headers to A,B; "
	for name, c := range map[string]struct {
		send []message
		want string
		conn *grpc.ClientConn
	}{
		"nothing until the body ends": {send: []message{headers(false), body(small, false)}},
		"a streamed body":             {send: []message{headers(false, gateway.DestinationHeader, b), body(small[:9], false), body(small[9:], true)}, want: decided + "request_body 30 end"},
		"a body in large pieces":      {send: []message{headers(false), body(large, false), body("", true)}, want: decided + "request_body 62000; request_body 62000; request_body 6028 end"},
		"no body":                     {send: []message{hinted(headers(true), []any{b})}, want: "request_headers to B"},
		"trailers end the body":       {send: []message{headers(false), body(small, false), trailers}, want: decided + "request_body 30; request_trailers"},
		"a streamed response": {
			send: []message{headers(true), responseHeaders(false), responseBody("data", false), responseBody("", true)},
			want: decided + "response_headers; response_body 4; response_body 0 end",
		},
		"response trailers": {send: []message{headers(true), responseBody("data", false), responseTrailers}, want: decided + "response_body 4; response_trailers"},
		"buffered, as the proxy states": {
			send: []message{inMode(headers(false), filter.ProcessingMode_BUFFERED), body(small, false), trailers, responseHeaders(false), responseBody("data", true)},
			want: "request_headers; request_body to A,B; request_trailers; response_headers; response_body",
		},
		"each direction in its own mode": {
			send: []message{inModes(headers(false), filter.ProcessingMode_BUFFERED, filter.ProcessingMode_FULL_DUPLEX_STREAMED), responseBody("data", true)},
			want: "request_headers; response_body 4 end",
		},
		"buffered, as configured":        {conn: old, send: []message{headers(false), body(small, true)}, want: "request_headers; request_body to A,B"},
		"buffered, without a body":       {conn: old, send: []message{headers(true)}, want: "request_headers to A,B"},
		"a mode that cannot work":        {send: []message{inMode(headers(false), filter.ProcessingMode_STREAMED)}, want: "500"},
		"a hint on any message":          {send: []message{hinted(headers(false), []any{7, b}), body(small, true)}, want: "request_headers to B; request_body 30 end"},
		"a hint that is no list":         {send: []message{hinted(headers(true), b)}, want: "request_headers to A,B"},
		"an empty hint":                  {send: []message{hinted(headers(true), []any{})}, want: "503"},
		"a hint with only the same host": {send: []message{headers(false), hinted(body(small, true), []any{"127.0.0.1:1"})}, want: "503"},
		"a bad body":                     {send: []message{headers(false), body(`{"model": "m"}`, true)}, want: "400"},
		"too large a body":               {send: []message{headers(false), body(large, false), body(large, false)}, want: "413"},
		"shed when saturated":            {send: []message{headers(false, "x-gateway-inference-objective", "batch"), body(small, true)}, want: "429"},
	} {
		if c.conn == nil {
			c.conn = conn
		}
		stream, err := pb.NewExternalProcessorClient(c.conn).Process(t.Context())
		require.NoError(t, err)
		var sent, forwarded string
		var got []string
		for _, m := range c.send {
			require.NoError(t, stream.Send(m))
			sent += string(m.GetRequestBody().GetBody()) + string(m.GetResponseBody().GetBody())
		}
		require.NoError(t, stream.CloseSend())
		for {
			answer, err := stream.Recv()
			if err != nil {
				require.ErrorIs(t, err, io.EOF, name)
				break
			}
			words, bytes := describe(t, answer)
			got, forwarded = append(got, words), forwarded+bytes
		}
		assert.Equal(t, c.want, strings.NewReplacer(a, "A", b, "B").Replace(strings.Join(got, "; ")), name)
		assert.True(t, forwarded == "" || forwarded == sent, name)
		assert.Empty(t, r.inFlight(), name)
	}
}

func TestTheReservationFollowsTheServedEndpointUntilTheResponseEnds(t *testing.T) {
	servers := queues(t, 0, 1)
	r := start(t, endpoints(servers...))
	conn, _ := r.extProc("full-duplex-streamed", insecure.NewCredentials())
	for _, last := range []message{responseHeaders(true), responseBody("", true), responseTrailers, nil} {
		ctx, cancel := context.WithCancel(t.Context())
		stream, err := pb.NewExternalProcessorClient(conn).Process(ctx)
		require.NoError(t, err)
		after := func(m message) map[string]int {
			require.NoError(t, stream.Send(m))
			_, err := stream.Recv()
			require.NoError(t, err)
			return r.inFlight()
		}
		assert.Equal(t, map[string]int{servers[0].address: 1}, after(headers(true)))
		assert.Equal(t, map[string]int{servers[0].address: 1}, after(withMetadata(responseHeaders(false), "envoy.lb", "-served", "unknown:1")))
		assert.Equal(t, map[string]int{servers[1].address: 1}, after(withMetadata(responseHeaders(false), "envoy.lb", "-served", servers[1].address)))
		if last != nil {
			assert.Empty(t, after(last))
		}
		cancel()
		r.becomesIdle()
	}
}

func TestHealthTLSAndAToken(t *testing.T) {
	issuer, dir := httptest.NewTLSServer(nil), t.TempDir()
	defer issuer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	keys := ""
	for name, content := range map[string][]byte{
		"tls_key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), "token_file": []byte("secret"),
		"tls_cert": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		keys += fmt.Sprintf("%s = %q\n", name, filepath.Join(dir, name))
	}
	trusting, _ := issuer.Client().Transport.(*http.Transport)
	conn, front := start(t, keys+endpoints(queues(t, 0)...)).extProc("buffered", credentials.NewTLS(trusting.TLSClientConfig))

	serving := func() (names []string) {
		listed, err := health.NewHealthClient(conn).List(t.Context(), new(health.HealthListRequest))
		require.NoError(t, err)
		for name := range listed.GetStatuses() {
			checked, err := health.NewHealthClient(conn).Check(t.Context(), &health.HealthCheckRequest{Service: name})
			require.NoError(t, err)
			if checked.GetStatus() == health.HealthCheckResponse_SERVING {
				names = append(names, name)
			}
		}
		return names
	}
	assert.ElementsMatch(t, []string{"", "liveness", "readiness", "envoy.service.ext_proc.v3.ExternalProcessor"}, serving())
	for name, want := range map[string]string{"readiness": "SERVING", "other": "SERVICE_UNKNOWN"} {
		watch, err := health.NewHealthClient(conn).Watch(t.Context(), &health.HealthCheckRequest{Service: name})
		require.NoError(t, err)
		first, err := watch.Recv()
		require.NoError(t, err)
		assert.Equal(t, want, first.GetStatus().String())
	}
	for token, want := range map[string]codes.Code{"Bearer secret": codes.OK, "Bearer wrong": codes.Unauthenticated} {
		stream, err := pb.NewExternalProcessorClient(conn).Process(metadata.AppendToOutgoingContext(t.Context(), "authorization", token))
		require.NoError(t, err)
		_ = stream.Send(headers(true)) // the refusal may come first
		_, err = stream.Recv()
		assert.Equal(t, want, status.Code(err))
	}
	front.Drain()
	assert.Equal(t, []string{"liveness"}, serving())
}

func TestAStalledBodyGetsA408(t *testing.T) {
	conn, _ := start(t, "read_timeout = '50ms'"+endpoints(queues(t, 0)...)).extProc("full-duplex-streamed", insecure.NewCredentials())
	stream, err := pb.NewExternalProcessorClient(conn).Process(t.Context())
	require.NoError(t, err)
	_ = stream.Send(headers(false)) // the refusal may come first
	answer, err := stream.Recv()
	require.NoError(t, err)
	assert.EqualValues(t, 408, answer.GetImmediateResponse().GetStatus().GetCode())
}
