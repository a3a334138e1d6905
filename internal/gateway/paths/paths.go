// Package paths knows what the routes of a model server are for.
package paths

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A Kind is what a route is for.
type Kind uint8

// The kinds of route.
const (
	Unknown        Kind = iota // it is not under /v1/, and has no name that the gateway knows
	Administration             // it changes or inspects the server itself
	Models                     // it lists the models, or describes one
	Stored                     // it reads, changes or cancels a response or a conversation that one server has
	Chat
	Completions
	Embeddings
	Messages // Anthropic's API
	Responses
	Conversations
	Other // any other inference, such as reranking or transcription
)

// A Route is what a request's method and path say about it.
type Route struct {
	Kind Kind
	// ID names the model, the response or the conversation in the path, if there is one.
	ID string
	// Exposed is set if the proxy forwards the route. Behind Envoy, a path may have any prefix, so there Envoy decides that.
	Exposed bool
	// Writes is set for an [Unknown] or a [Stored] route whose method may change something.
	Writes bool
}

// Generates reports whether a route reads a prompt and then writes text.
func (k Kind) Generates() bool {
	return k == Chat || k == Completions || k == Messages || k == Responses
}

// HasTokens reports whether the answers of a route count tokens.
func (k Kind) HasTokens() bool { return k.Generates() || k == Embeddings }

// Stores reports whether the server may keep what the route creates, under an id.
func (k Kind) Stores() bool { return k == Responses || k == Conversations }

// outsideV1 has the routes for inference that vLLM, SGLang or llama.cpp serve outside /v1/.
var outsideV1 = []string{
	"/tokenize", "/detokenize", "/apply-template", "/score", "/rerank", "/reranking", "/v2/rerank", "/v2/embed", "/pooling", "/classify",
	"/encode", "/embedding", "/embeddings", "/generate", "/inference/v1/generate", "/completion", "/completions", "/chat/completions", "/infill",
}

// A path administers a server if one of its segments has one of these words, as /v1/load_lora_adapter and /reset_prefix_cache do.
var administrativeWords = []string{
	"abort", "adapter", "adapters", "admin", "cache", "clear", "configure", "flush", "freeze", "hicache", "internal", "load", "lora", "memory",
	"pause", "profile", "props", "reset", "resume", "rpc", "scale", "server", "shutdown", "sleep", "slots", "slow", "unload", "wake", "weight", "weights",
}

// readingMethods has "" for a proxy that doesn't pass the method on.
var readingMethods = []string{"", http.MethodGet, http.MethodHead, http.MethodOptions}

var kindsBySuffix = []struct {
	suffix string
	kind   Kind
}{
	{"/chat/completions", Chat}, {"/completions", Completions}, {"/embeddings", Embeddings},
	{"/messages", Messages}, {"/responses", Responses}, {"/conversations", Conversations},
}

// Parse takes a request's method, and its target as it was sent, with any query.
func Parse(method, target string) Route {
	escaped, _, _ := strings.Cut(target, "?")
	path, err := url.PathUnescape(escaped)
	// A server might resolve ".." otherwise than the gateway would.
	if err != nil || strings.Contains(path+"/", "/../") {
		return Route{Kind: Administration}
	}
	path = strings.TrimSuffix(path, "/")
	route := Route{Exposed: strings.HasPrefix(path, "/v1/") || slices.Contains(outsideV1, path)}
	_, api, underV1 := strings.Cut(path, "/v1/")
	if !underV1 {
		api = path[strings.LastIndex(path, "/")+1:] // what comes before may be a prefix of Envoy's
	}
	collection, rest, _ := strings.Cut(api, "/")
	switch {
	case underV1 && collection == "models":
		route.Kind, route.ID = kindOfModels(method), rest
	case underV1 && (collection == "responses" || collection == "conversations") && looksLikeID(rest):
		route.Kind = Stored
		route.ID, _, _ = strings.Cut(rest, "/")
	case administers(api), !underV1 && strings.Contains(path, "/slots/"):
		route.Kind = Administration
	default:
		route.Kind = kindOfInference(path, underV1)
	}
	if route.Kind == Administration {
		return Route{Kind: Administration}
	}
	route.Writes = (route.Kind == Unknown || route.Kind == Stored) && !slices.Contains(readingMethods, method)
	return route
}

func kindOfModels(method string) Kind {
	switch {
	case method == http.MethodGet || method == "":
		return Models
	case slices.Contains(readingMethods, method):
		return Other
	}
	return Administration
}

// looksLikeID tells an id from the actions that OpenAI's API has in its place.
func looksLikeID(rest string) bool { return rest != "" && rest != "input_tokens" && rest != "compact" }

func administers(path string) bool {
	for word := range strings.FieldsFuncSeq(strings.ToLower(path), func(r rune) bool { return r < 'a' || r > 'z' }) {
		if slices.Contains(administrativeWords, word) {
			return true
		}
	}
	return false
}

func kindOfInference(path string, underV1 bool) Kind {
	for _, known := range kindsBySuffix {
		if strings.HasSuffix(path, known.suffix) {
			return known.kind
		}
	}
	if underV1 || slices.ContainsFunc(outsideV1, func(known string) bool { return strings.HasSuffix(path, known) }) {
		return Other
	}
	return Unknown
}
