package extproc

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	pb "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-scheduler/berth/internal/gateway"
	"github.com/berth-scheduler/berth/internal/guard"
)

// This file follows a response as Envoy passes it on. Envoy reports a server that it cannot reach as a 503.

func (c *conversation) responseHeaders(h *pb.HttpHeaders, servedBy string) answers {
	if c.responseBegan = true; c.route != nil {
		if servedBy != "" {
			c.route.ServedBy(servedBy)
		}
		code, _ := strconv.Atoi(headerIn(h.GetHeaders().GetHeaders(), ":status"))
		if fault := c.route.FaultOf(code, nil); fault != nil {
			c.route.Fail(fault)
		} else {
			c.route.Responded(cmp.Or(code, http.StatusOK))
		}
		if h.GetEndOfStream() || !c.seesEachPiece() {
			c.route.Received(nil)
		}
	}
	c.releaseIf(h.GetEndOfStream())
	return answers{{Response: &pb.ProcessingResponse_ResponseHeaders{ResponseHeaders: new(pb.HeadersResponse)}}}
}

func (c *conversation) responseBody(b *pb.HttpBody) answers {
	if c.responseBegan, c.bodyBegan = true, true; c.route != nil {
		c.route.Responded(http.StatusOK) // in case Envoy skips the headers
		c.route.Received(b.GetBody())
	}
	c.releaseIf(b.GetEndOfStream())
	if c.responseMode != fullDuplex {
		return answers{responseBody(nil)}
	}
	return echo(responseBody, b.GetBody(), b.GetEndOfStream())
}

func (c *conversation) releaseIf(ended bool) {
	if ended {
		c.route.Done()
	}
}

func (c *conversation) seesEachPiece() bool {
	return c.responseMode == fullDuplex || c.responseMode == streamed
}

// limitSilence sets the time by which more of the response must come. If the gateway hears
// nothing while a response flows, only Envoy can tell that it has stopped.
func (c *conversation) limitSilence(deadline *time.Timer) {
	switch {
	case !c.seesEachPiece():
		deadline.Stop()
	case c.bodyBegan:
		deadline.Reset(c.config.IdleTimeout)
	default:
		deadline.Reset(c.config.FirstByteTimeout)
	}
}

func (c *conversation) timeOut() error {
	if c.route == nil {
		return c.refuse(guard.ErrSlowBody)
	}
	c.route.Fail(&gateway.Fault{Cause: gateway.CauseTimeout, Err: gateway.ErrSilent})
	if c.responseBegan { // it is too late for a status, and an error makes Envoy break the response off
		return status.Error(codes.DeadlineExceeded, "the response has stood still for too long")
	}
	return c.refuse(gateway.ErrNoFirstByte)
}
