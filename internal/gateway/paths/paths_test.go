package paths_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth/internal/gateway/paths"
)

func parse(request string) paths.Route {
	method, target, _ := strings.Cut(request, " ")
	return paths.Parse(method, target)
}

func TestWhatARouteIsFor(t *testing.T) {
	for request, want := range map[string]paths.Route{
		"POST /v1/chat/completions/?x=/sleep":      {Kind: paths.Chat, Exposed: true},
		"POST /llm-server/v1/completions":          {Kind: paths.Completions},
		"POST /v1/messages":                        {Kind: paths.Messages, Exposed: true},
		"POST /v1/messages/count_tokens":           {Kind: paths.Other, Exposed: true},
		"POST /v1/audio/transcriptions":            {Kind: paths.Other, Exposed: true},
		"POST /v1/files/upload":                    {Kind: paths.Other, Exposed: true},
		"POST /v2/rerank":                          {Kind: paths.Other, Exposed: true},
		"POST /tokenize":                           {Kind: paths.Other, Exposed: true},
		"POST /llm/tokenize":                       {Kind: paths.Other},
		"GET /metrics":                             {Kind: paths.Unknown},
		"GET /v1/models":                           {Kind: paths.Models, Exposed: true},
		"GET /v1/models/org%2Flora-7b":             {Kind: paths.Models, ID: "org/lora-7b", Exposed: true},
		"POST /v1/responses":                       {Kind: paths.Responses, Exposed: true},
		"POST /v1/responses/input_tokens":          {Kind: paths.Other, Exposed: true},
		"POST /v1/responses/resp_load0/cancel":     {Kind: paths.Stored, ID: "resp_load0", Exposed: true, Writes: true},
		"GET /v1/conversations/conv_1/items?all=1": {Kind: paths.Stored, ID: "conv_1", Exposed: true},
	} {
		assert.Equal(t, want, parse(request), request)
	}
}

func TestRoutesThatAdministerAServerHoweverTheyAreSpelled(t *testing.T) {
	for _, request := range []string{
		"POST /v1/load_lora_adapter", "POST /v1/unload_lora_adapter/", "POST /v1//LOAD_lora_adapter", "POST /v1/%6coad%5flora_adapter",
		"POST /v1/models/load", "DELETE /v1/models/m", "POST /v1/../sleep", "POST /v1/%2e%2e/sleep", "POST /v1/responses/x/../../unload", "POST /v1/%zz",
		"POST /sleep?level=1", "POST /wake_up", "POST /reset_prefix_cache", "POST /collective_rpc", "POST /start_profile", "POST /flush_cache",
		"POST /update_weights_from_disk", "POST /slots/0", "GET /props", "POST /lora-adapters", "POST /llm/pause",
	} {
		assert.Equal(t, paths.Route{Kind: paths.Administration}, parse(request), request)
	}
}
