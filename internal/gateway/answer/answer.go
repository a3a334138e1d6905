// Package answer reads a few facts from a response while it passes through the gateway. It keeps
// only the two ends of the response, so a long one takes no more memory than a short one.
package answer

import (
	"bytes"
	"cmp"
	"regexp"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// endBytes is how much is kept of each end. Servers report their usage at one end or the other.
	endBytes = 2048
	// maxBytesBeforeID bounds the search for an id.
	maxBytesBeforeID = 1 << 20
)

var eventStart = []byte("data: {")

// IsStream reports whether the first piece of a response begins a stream of events.
func IsStream(first []byte) bool {
	return bytes.HasPrefix(first, []byte("data:")) || bytes.HasPrefix(first, []byte("event:")) || bytes.HasPrefix(first, []byte(":"))
}

// errorMarks begin the events with which a server reports a failure after it has sent its status. Generated text
// cannot have them, because its quotes and line ends are escaped.
var errorMarks = [][]byte{[]byte(`data: {"error"`), []byte(`error: {"`), []byte("event: error\n")}

var (
	errorObject  = regexp.MustCompile(`^\{"error": ?[{"]`)
	blamesClient = regexp.MustCompile(`"code": ?4\d\d\b|"invalid_request_error"`)
)

// HasServerError reports whether a piece of a stream has an error that doesn't call itself the client's fault.
func HasServerError(piece []byte) bool {
	for _, mark := range errorMarks {
		if at := bytes.Index(piece, mark); at >= 0 && (at == 0 || piece[at-1] == '\n') {
			return !blamesClient.Match(piece[at:])
		}
	}
	return false
}

// IsErrorPage reports whether a response begins as a web page, or as an error that doesn't call itself the client's fault.
func IsErrorPage(first []byte) bool {
	first = bytes.TrimSpace(first)
	return bytes.HasPrefix(first, []byte("<")) || errorObject.Match(first) && !blamesClient.Match(first)
}

// A Tally counts the tokens of a response. The zero value is ready.
type Tally struct {
	head, tail []byte
	events     int
}

// Add takes the next piece of the response.
func (t *Tally) Add(piece []byte) {
	t.events += bytes.Count(piece, eventStart)
	t.head = append(t.head, piece[:min(len(piece), endBytes-len(t.head))]...)
	if len(t.tail) > 2*endBytes {
		t.tail = append(t.tail[:0], t.tail[len(t.tail)-endBytes:]...)
	}
	if len(piece) > endBytes {
		t.tail, piece = t.tail[:0], piece[len(piece)-endBytes:]
	}
	t.tail = append(t.tail, piece...)
}

// Tokens returns the usage that the server reported. Where it reported none, the prompt has the estimate, and each event of a stream counts as one token.
func (t *Tally) Tokens(estimatedPrompt int) (prompt, output int) {
	// Anthropic's API and llama.cpp's timings each count the cached part of the prompt apart.
	prompt = cmp.Or(t.reported("prompt_tokens"), t.reported("input_tokens")+t.reported("cache_read_input_tokens"), t.reported("prompt_n")+t.reported("cache_n"), estimatedPrompt)
	return prompt, cmp.Or(t.reported("completion_tokens"), t.reported("output_tokens"), t.reported("predicted_n"), t.events)
}

// reported returns the last number under a key, or 0. It cannot mistake generated text for a key, because quotes are escaped in that text.
func (t *Tally) reported(key string) int {
	quoted := []byte(`"` + key + `":`)
	for _, end := range [][]byte{t.tail, t.head} {
		if at := bytes.LastIndex(end, quoted); at >= 0 {
			value := bytes.TrimSpace(end[at+len(quoted):])
			digits := len(value) - len(bytes.TrimLeft(value, "0123456789"))
			count, _ := strconv.ParseInt(string(value[:digits]), 10, 32) // what is no count counts as none
			return int(count)
		}
	}
	return 0
}

// An IDFinder finds the id of a response or a conversation, in a JSON object or in the first event of a stream. The zero value is ready.
type IDFinder struct {
	seen     []byte
	finished bool
}

// Add takes the next piece of the response. It returns the id once, as soon as that has come.
func (f *IDFinder) Add(piece []byte) string {
	if f.finished {
		return ""
	}
	f.seen = append(f.seen, piece...)
	id, mayCome := findID(f.seen)
	if !mayCome || len(f.seen) > maxBytesBeforeID {
		f.seen, f.finished = nil, true
	}
	return id
}

func findID(text []byte) (id string, mayCome bool) {
	start := bytes.IndexByte(text, '{')
	if start < 0 {
		return "", true
	}
	tokens := jsontext.NewDecoder(bytes.NewBuffer(text[start:]), jsontext.AllowInvalidUTF8(true))
	for {
		token, err := tokens.ReadToken()
		if err != nil || tokens.StackDepth() == 0 {
			return "", err != nil
		}
		if token.Kind() != '"' || tokens.StackDepth() > 2 || token.String() != "id" {
			continue
		}
		if at := tokens.StackPointer(); at == "/id" || at == "/response/id" {
			if token, err = tokens.ReadToken(); err != nil {
				return "", true
			}
			return token.String(), false
		}
	}
}
