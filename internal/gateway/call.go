package gateway

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/gateway/paths"
	"github.com/berth-scheduler/berth/internal/gateway/prompt"
)

// The headers of the Endpoint Picker protocol and of llm-d's sidecar.
const (
	DestinationHeader = "x-gateway-destination-endpoint"
	PrefillerHeader   = "x-prefiller-host-port"
)

// The keys of the spec that the gateway gives its requests.
const (
	specPrefix       = "prefix"
	specPromptTokens = "prompt_tokens"
)

// SteeringHeaders are headers that affect where a request goes. The front ends remove them
// from incoming requests, so that a client cannot choose its own server.
var SteeringHeaders = []string{
	DestinationHeader, DestinationHeader + "-subset", DestinationHeader + "-served",
	PrefillerHeader, "x-encoder-hosts-ports", "x-kv-cache-source-host-port", "x-data-parallel-host-port",
}

// A Request holds the parts of an HTTP request that routing needs.
type Request struct {
	Route  paths.Route
	Header func(name string) string
	// Body is empty if the request has none. Such a request may go to any endpoint.
	Body []byte
	// Subset, unless it is nil, lists the addresses or the hosts to pick from.
	Subset []string
}

// inferenceHeader reads a header of llm-d's, under its present name or else its former one.
func (in *Request) inferenceHeader(name string) string {
	return cmp.Or(in.Header("x-llm-d-inference-"+name), in.Header("x-gateway-inference-"+name))
}

// A call is all that is kept of a [Request]. It has nothing of the body but hashes.
type call struct {
	// request lacks its id and its candidates, which each attempt has its own of.
	request berth.Request
	search  search
	kind    paths.Kind
	tenant  string
	arrived time.Time
	// storedID names the stored response or conversation that the request needs, if any.
	storedID string

	bodyBytes, promptTokens int
	// hashedTokens is the part of the prompt that the prefix covers.
	hashedTokens int
	// splits is set if another server may prefill for the request.
	splits bool
}

func (r *Router) newCall(in *Request) (call, error) {
	c := call{kind: in.Route.Kind, tenant: in.inferenceHeader("fairness-id"), arrived: time.Now(), bodyBytes: len(in.Body)}
	// A route that the gateway doesn't know might administer the server, unless it only reads or is given a prompt.
	if c.kind == paths.Administration || c.kind == paths.Unknown && len(in.Body) == 0 && in.Route.Writes {
		return c, ErrNotForwarded
	}
	c.request = berth.Request{Profile: r.config.Profile, Labels: map[string]string{}, Priority: priorityOf(r.config, in.inferenceHeader("objective"))}
	for header, label := range r.config.Headers {
		if value := in.Header(header); value != "" {
			c.request.Labels[label] = value
		}
	}
	// To read or to cancel a response is little work, and must be possible on a full server.
	if c.kind == paths.Stored {
		c.storedID = in.Route.ID
	} else if r.config.MaxInFlight > 0 {
		c.request.Demand = oneSlot
	}
	if len(in.Body) > 0 {
		p, err := prompt.Parse(c.kind, in.Header("Content-Type"), in.Body)
		if encoding := in.Header("Content-Encoding"); err != nil && encoding != "" {
			return c, refuse(http.StatusBadRequest, "", "the body is encoded with %.20q, which the gateway cannot read; send it without compression", encoding)
		} else if err != nil {
			return c, refuse(http.StatusBadRequest, "", "%v", err)
		}
		c.takeFrom(&p, r.config)
	}
	c.search.subset, c.search.owner = subsetOf(in.Subset), r.owners.of(c.storedID)
	// Where a request can wait for room, a low priority waits longer and is not shed.
	c.search.sheddable = c.request.Priority < 0 && (r.config.Wait == 0 || r.config.MaxInFlight == 0) && c.kind != paths.Stored
	if r.config.PrefillProfile != "" {
		c.search.role, c.splits = roleDecode, c.kind.Generates() && c.promptTokens >= r.config.PrefillMinTokens
	}
	return c, nil
}

var oneSlot = berth.Resources{slot: berth.Units(1)}

func (c *call) takeFrom(p *prompt.Prompt, config *berth.GatewayConfig) {
	if c.search.model = p.Model; p.Model != "" {
		c.request.Labels["model"] = p.Model
	}
	c.storedID, c.promptTokens = cmp.Or(c.storedID, p.Continues), p.Tokens()
	c.hashedTokens = p.Blocks(config.BlockBytes, config.MaxBlocks) * config.BlockBytes / prompt.BytesPerToken
	c.request.Spec = map[string]json.RawMessage{
		specPrefix:       p.Prefix(config.BlockBytes, config.MaxBlocks),
		specPromptTokens: strconv.AppendInt(nil, int64(c.promptTokens), 10),
	}
}

// subsetOf also takes items that are lists with commas.
func subsetOf(items []string) subset {
	if items == nil {
		return nil
	}
	allowed := subset{}
	for _, item := range items {
		for one := range strings.SplitSeq(item, ",") {
			allowed[strings.TrimSpace(one)] = true
		}
	}
	return allowed
}
