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
	"slices"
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
	config := *r.config
	config.BodyMode = mode
	front, err := extproc.New(&config, r.Router, r.access, r.bodies, func(int) {})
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
			if set.GetHeader().GetKey() != gateway.DestinationHeader {
				words += " with " + set.GetHeader().GetKey() + "=" + to
				continue
			}
			assert.Subset(t, common.GetHeaderMutation().GetRemoveHeaders(), []string{"x-kv-cache-source-host-port", "x-data-parallel-host-port"})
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
	small, large, decided := completion("m", "hi"), completion("m", strings.Repeat("x", 130_000)), "request_headers to A; "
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
			want: "request_headers; request_body to A; request_trailers; response_headers; response_body",
		},
		"each direction in its own mode": {
			send: []message{inModes(headers(false), filter.ProcessingMode_BUFFERED, filter.ProcessingMode_FULL_DUPLEX_STREAMED), responseBody("data", true)},
			want: "request_headers; response_body 4 end",
		},
		"buffered, as configured":        {conn: old, send: []message{headers(false), body(small, true)}, want: "request_headers; request_body to A"},
		"buffered, without a body":       {conn: old, send: []message{headers(true)}, want: "request_headers to A"},
		"a mode that cannot work":        {send: []message{inMode(headers(false), filter.ProcessingMode_STREAMED)}, want: "500"},
		"a hint on any message":          {send: []message{hinted(headers(false), []any{7, b}), body(small, true)}, want: "request_headers to B; request_body 30 end"},
		"a hint that is one string":      {send: []message{hinted(headers(true), b)}, want: "request_headers to B"},
		"a hint with commas":             {send: []message{hinted(headers(true), "10.0.0.1:1, "+b)}, want: "request_headers to B"},
		"a hint of bare hosts":           {send: []message{hinted(headers(true), []any{"10.0.0.1", "127.0.0.1"})}, want: "request_headers to A"},
		"a hint of other hosts":          {send: []message{hinted(headers(true), []any{"127.0.0.10"})}, want: "503"},
		"the last piece twice":           {send: []message{headers(false), body(small, true), body(small, true)}, want: decided + "request_body 30 end"},
		"shed by the header's new name":  {send: []message{headers(true, "x-gateway-inference-objective", "chat", "x-llm-d-inference-objective", "batch")}, want: "429"},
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
		assert.True(t, forwarded == "" || forwarded == sent || name == "the last piece twice", name)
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
	assert.ElementsMatch(t, []string{"", "liveness", "readiness", "inference-extension", "envoy.service.ext_proc.v3.ExternalProcessor"}, serving())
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

// converse sends messages on a new stream, and describes as many answers. The stream stays open.
func (r rig) converse(ctx context.Context, t *testing.T, conn *grpc.ClientConn, send ...message) (answers []string) {
	stream, err := pb.NewExternalProcessorClient(conn).Process(ctx)
	if !assert.NoError(t, err) {
		return nil
	}
	for _, m := range send {
		assert.NoError(t, stream.Send(m))
		answer, err := stream.Recv()
		if err != nil {
			return append(answers, status.Code(err).String())
		}
		words, _ := describe(t, answer)
		answers = append(answers, words)
	}
	return answers
}

func respondedWith(code string) message {
	m := responseHeaders(true)
	m.GetResponseHeaders().Headers = &core.HeaderMap{Headers: []*core.HeaderValue{{Key: ":status", RawValue: []byte(code)}}}
	return m
}

func at(method, path string) message {
	m := headers(true, ":method", method)
	m.GetRequestHeaders().GetHeaders().GetHeaders()[0].RawValue = []byte(path)
	return m
}

func TestEnvoyGetsFallbacksAKeyAndAPrefillerOnlyIfTheSettingsAsk(t *testing.T) {
	s := queues(t, 0, 5, 0)
	r := start(t, "ext_proc_fallbacks = true\nprefill_profile = 'prefill'"+endpoints(s[:2]...)+keyFile(t, "api_key_file", "own")+endpoints(s[2])+withRole("prefill"))
	conn, _ := r.extProc("buffered", insecure.NewCredentials())
	got := r.converse(t.Context(), t, conn, headers(false, gateway.PrefillerHeader, "10.0.0.1:1"), body(completion("m", longPrompt), true))
	assert.Equal(t, fmt.Sprintf("request_body with authorization=Bearer own to %s,%s with x-prefiller-host-port=%s", s[0].address, s[1].address, s[2].address), got[1])
}

func TestEnvoyIsToldToAnswerTheListOfModelsAndToRefuseAdministration(t *testing.T) {
	s := queues(t, 0)[0].listing(`{"id": "m"}`)
	r := start(t, endpoints(s))
	conn, _ := r.extProc("full-duplex-streamed", insecure.NewCredentials())
	stream, err := pb.NewExternalProcessorClient(conn).Process(t.Context())
	require.NoError(t, err)
	require.NoError(t, stream.Send(at("GET", "/llm/v1/models")))
	answer, err := stream.Recv()
	require.NoError(t, err)
	assert.JSONEq(t, `{"object": "list", "data": [{"id": "m"}]}`, string(answer.GetImmediateResponse().GetBody()))
	for path, want := range map[string]string{"/sleep": "404", "/continue_generation": "404", "/v1/load_lora_adapter": "404", "/llm/tokenize": "request_headers to " + s.address} {
		assert.Equal(t, []string{want}, r.converse(t.Context(), t, conn, at("POST", path)), path)
	}
}

// behindEnvoy sends requests one after the other, and returns which servers got them, as letters. The function gives each one's response.
func (r rig) behindEnvoy(t *testing.T, servers []*server, requests int, respond func(server int) []message) (order string) {
	conn, _ := r.extProc("full-duplex-streamed", insecure.NewCredentials())
	for range requests {
		ctx, leave := context.WithCancel(t.Context())
		stream, err := pb.NewExternalProcessorClient(conn).Process(ctx)
		require.NoError(t, err)
		ask := func(m message) string {
			require.NoError(t, stream.Send(m))
			answer, err := stream.Recv()
			require.NoError(t, err)
			words, _ := describe(t, answer)
			return words
		}
		picked := ask(headers(true))
		i := slices.IndexFunc(servers, func(s *server) bool { return strings.HasSuffix(picked, s.address) })
		for _, m := range respond(i) {
			ask(m)
		}
		leave()
		order += string(rune('a' + i))
	}
	return order
}

func TestBehindEnvoyAServerIsTakenOutOnlyIfAnotherDoesBetter(t *testing.T) {
	good, streamsError := []message{respondedWith("200")}, []message{responseHeaders(false), responseBody("data: {}\n\n", false), responseBody(`data: {"error": {}}`, true)}
	for name, c := range map[string]struct {
		first, others []message
		order         string
		takenOut      int
	}{
		"one fails":             {[]message{respondedWith("503")}, good, "aaabababbb", 1},
		"one streams an error":  {streamsError, good, "aaabababbb", 1},
		"the requests are bad":  {[]message{respondedWith("400")}, good, "aaaaaaaaaa", 0},
		"they get 500 anywhere": {[]message{respondedWith("500")}, []message{respondedWith("500")}, "aaabaaaaaa", 0},
	} {
		s := queues(t, 0, 5)
		r := start(t, "take_out_for = '1h'"+endpoints(s...))
		assert.Equal(t, c.order, r.behindEnvoy(t, s, 10, func(server int) []message { return [][]message{c.first, c.others}[server] }), name)
		assert.Equal(t, c.takenOut, r.log.count(takenOut), name)
	}
}

func TestBehindEnvoyARequestWaitsAndOneThatLeavesGivesUpItsPlace(t *testing.T) {
	s := queues(t, 0)[0]
	r := start(t, "wait = '1h'\nmax_in_flight = 1\nread_timeout = '1h'"+endpoints(s))
	conn, _ := r.extProc("full-duplex-streamed", insecure.NewCredentials())
	running, finish := context.WithCancel(t.Context())
	leaving, leave := context.WithCancel(t.Context())
	r.converse(running, t, conn, headers(true))
	answers := make(chan []string)
	for i, ctx := range []context.Context{leaving, t.Context()} {
		go func() { answers <- r.converse(ctx, t, conn, headers(true)) }()
		r.awaitWaiting(i + 1)
	}
	leave()
	assert.Equal(t, []string{"Canceled"}, <-answers)
	r.awaitWaiting(1)
	finish()
	assert.Equal(t, []string{"request_headers to " + s.address}, <-answers)
}

func TestBehindEnvoyASilentServerTimesOut(t *testing.T) {
	r := start(t, "idle_timeout = '20ms'\nfirst_byte_timeout = '200ms'"+endpoints(queues(t, 0)...))
	conn, _ := r.extProc("full-duplex-streamed", insecure.NewCredentials())
	for want, send := range map[string][]message{"504": {headers(true)}, "DeadlineExceeded": {headers(true), responseBody("data", false)}} {
		stream, err := pb.NewExternalProcessorClient(conn).Process(t.Context())
		require.NoError(t, err)
		for _, m := range send {
			require.NoError(t, stream.Send(m))
		}
		var last *pb.ProcessingResponse
		for range len(send) + 1 {
			last, err = stream.Recv()
		}
		got := status.Code(err).String()
		if err == nil {
			got, _ = describe(t, last)
		}
		assert.Equal(t, want, got)
		r.becomesIdle()
	}
	assert.Equal(t, 2.0, r.metric("errors_total", "timeout"))
}
