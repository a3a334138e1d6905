package extproc

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	pb "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/berth-scheduler/berth/internal/gateway"
	"github.com/berth-scheduler/berth/internal/gateway/paths"
	"github.com/berth-scheduler/berth/internal/guard"
)

// A conversation holds the state of one gRPC stream, and so of one HTTP request.
type conversation struct {
	*Front
	stream                    pb.ExternalProcessor_ProcessServer
	requestMode, responseMode bodyMode

	headers []*core.HeaderValue
	subset  []string
	body    []byte
	route   *gateway.Route

	// responseBegan is set once the response's headers have come, and bodyBegan once some of its body has.
	responseBegan, bodyBegan bool
}

func (c *conversation) end() {
	c.route.Done()
	c.dropBody()
}

func (c *conversation) dropBody() {
	c.bodies.Release(c.body)
	c.body = nil
}

type received struct {
	message *pb.ProcessingRequest
	err     error
}

// receive forwards the stream's messages to a channel until the stream ends. It runs in its
// own goroutine because Recv cannot time out.
func (c *conversation) receive(messages chan<- received) {
	for {
		message, err := c.stream.Recv()
		select {
		case messages <- received{message, err}:
		case <-c.stream.Context().Done():
			return
		}
		if err != nil {
			return
		}
	}
}

func (c *conversation) run() error {
	messages, deadline := make(chan received), time.NewTimer(c.bodies.Timeout)
	defer deadline.Stop()
	go c.receive(messages)
	for {
		if c.route != nil {
			c.limitSilence(deadline)
		}
		var next received
		select {
		case next = <-messages:
		case <-c.stream.Context().Done():
			return nil
		case <-deadline.C:
			return c.timeOut()
		}
		if errors.Is(next.err, io.EOF) || status.Code(next.err) == codes.Canceled {
			return nil
		} else if next.err != nil {
			return next.err
		}
		answers, err := c.answer(next.message)
		if err != nil {
			return c.refuse(err)
		}
		for _, a := range answers {
			if err := c.stream.Send(a); err != nil {
				return err
			}
			if a.GetImmediateResponse() != nil {
				return nil
			}
		}
	}
}

func (c *conversation) refuse(err error) error {
	refusal := gateway.RefusalOf(err)
	c.responded(refusal.Status)
	return c.stream.Send(ownAnswer(refusal.Status, refusal.Headers(), refusal.Body()))
}

func metadataField(m *pb.ProcessingRequest, namespace, key string) *structpb.Value {
	return m.GetMetadataContext().GetFilterMetadata()[namespace].GetFields()[key]
}

func (c *conversation) answer(m *pb.ProcessingRequest) (answers, error) {
	if request, response, stated := statedModes(m); stated {
		c.requestMode, c.responseMode = request, response
	}
	c.readSubset(metadataField(m, "envoy.lb.subset_hint", gateway.DestinationHeader+"-subset"))
	switch r := m.GetRequest().(type) {
	case *pb.ProcessingRequest_RequestHeaders:
		return c.requestHeaders(r.RequestHeaders)
	case *pb.ProcessingRequest_RequestBody:
		return c.requestBody(r.RequestBody)
	case *pb.ProcessingRequest_RequestTrailers:
		return c.requestTrailers()
	case *pb.ProcessingRequest_ResponseHeaders:
		return c.responseHeaders(r.ResponseHeaders, metadataField(m, "envoy.lb", gateway.DestinationHeader+"-served").GetStringValue()), nil
	case *pb.ProcessingRequest_ResponseBody:
		return c.responseBody(r.ResponseBody), nil
	case *pb.ProcessingRequest_ResponseTrailers:
		c.route.Done()
		return answers{{Response: &pb.ProcessingResponse_ResponseTrailers{ResponseTrailers: new(pb.TrailersResponse)}}}, nil
	}
	return nil, nil
}

// readSubset takes a hint that is a list or one string.
func (c *conversation) readSubset(hint *structpb.Value) {
	switch hint.GetKind().(type) {
	case *structpb.Value_StringValue:
		c.subset = []string{hint.GetStringValue()}
	case *structpb.Value_ListValue:
		c.subset = []string{}
		for _, item := range hint.GetListValue().GetValues() {
			c.subset = append(c.subset, item.GetStringValue())
		}
	}
}

func (c *conversation) requestHeaders(h *pb.HttpHeaders) (answers, error) {
	c.headers = h.GetHeaders().GetHeaders()
	switch {
	case h.GetEndOfStream():
		return c.decide(requestHeaders)
	case c.requestMode == fullDuplex:
		return nil, nil
	case c.requestMode == buffered:
		return answers{requestHeaders(stripRoutingHeaders())}, nil
	}
	return nil, &guard.Refusal{Status: http.StatusInternalServerError, Reason: "ext_proc's request_body_mode is " + c.requestMode.String() + "; want FULL_DUPLEX_STREAMED or BUFFERED"}
}

func (c *conversation) requestBody(b *pb.HttpBody) (answers, error) {
	if c.route != nil { // Envoy has been seen to send the last piece of a large body twice
		return nil, nil
	}
	var err error
	if c.body, err = c.bodies.Append(c.body, b.GetBody()); err != nil {
		return nil, err
	}
	switch {
	case c.requestMode != fullDuplex: // a buffered body comes in one message, even if trailers follow
		defer c.dropBody()
		return c.decide(requestBody)
	case b.GetEndOfStream():
		return c.decideAndEcho(true)
	}
	return nil, nil
}

func (c *conversation) requestTrailers() (a answers, err error) {
	if c.route == nil && c.requestMode == fullDuplex {
		a, err = c.decideAndEcho(false)
	}
	return append(a, &pb.ProcessingResponse{Response: &pb.ProcessingResponse_RequestTrailers{RequestTrailers: new(pb.TrailersResponse)}}), err
}

// decideAndEcho picks an endpoint, and then sends the body back. In full-duplex mode, Envoy
// forwards only the bytes that it gets back.
func (c *conversation) decideAndEcho(endOfStream bool) (answers, error) {
	defer c.dropBody()
	a, err := c.decide(requestHeaders)
	if len(c.body) > 0 || endOfStream {
		a = append(a, echo(requestBody, c.body, endOfStream)...)
	}
	return a, err
}

func (c *conversation) decide(build answerBuilder) (_ answers, err error) {
	c.route.Done() // in case a misbehaving proxy asks twice for one request
	target := paths.Parse(c.header(":method"), cmp.Or(c.header(":path"), c.header("x-original-path"), c.header("x-forwarded-path")))
	if own, err := c.router.Answer(target); err != nil {
		return nil, err
	} else if own != nil {
		c.responded(http.StatusOK)
		return answers{ownAnswer(http.StatusOK, map[string]string{"content-type": "application/json"}, own)}, nil
	}
	c.route, err = c.router.Route(c.stream.Context(), gateway.Request{Route: target, Header: c.header, Body: c.body, Subset: c.subset})
	if err != nil {
		return nil, err
	}
	c.responded(http.StatusOK)
	return answers{destinationAnswer(build, c.route, c.config.ExtProcFallbacks)}, nil
}

func (c *conversation) header(name string) string { return headerIn(c.headers, name) }

func headerIn(headers []*core.HeaderValue, name string) string {
	for _, h := range headers {
		if strings.EqualFold(h.GetKey(), name) {
			return cmp.Or(string(h.GetRawValue()), h.GetValue())
		}
	}
	return ""
}
