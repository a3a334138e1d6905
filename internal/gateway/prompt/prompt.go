// Package prompt extracts what routing needs from the body of a request: the model, the
// prompt's length, and hashes of its prefix. Its errors never quote the prompt.
package prompt

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth-scheduler/berth/internal/gateway/paths"
)

// BytesPerToken is the gateway's estimate, since it has no tokenizer.
const BytesPerToken = 4

// A Prompt is a request's model, and the text that a server may have cached. Any part may be empty.
type Prompt struct {
	Model string
	// Continues is the id of the response or the conversation that the request goes on from.
	Continues string
	salt      string
	text      []byte
}

type body struct {
	Model        string    `json:"model"`
	CacheSalt    string    `json:"cache_salt"`
	Messages     []message `json:"messages"`
	Prompt       span      `json:"prompt"`
	PromptEmbeds span      `json:"prompt_embeds"`
	Input        span      `json:"input"`
	Content      span      `json:"content"`
	Items        span      `json:"items"`
	Instructions span      `json:"instructions"`
	System       span      `json:"system"`
	Tools        span      `json:"tools"`
	Previous     string    `json:"previous_response_id"`
	Conversation span      `json:"conversation"`
}

type message struct {
	Role    string `json:"role"`
	Content span   `json:"content"`
}

// A span is where a value lies in the body. Decoding into one spares a copy of the prompt.
type span struct{ start, end int64 }

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (s *span) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	value, err := d.ReadValue()
	s.start, s.end = d.InputOffset()-int64(len(value)), d.InputOffset()
	return err
}

func (s span) isMissing() bool { return s.start == s.end }

func (s span) in(data []byte) jsontext.Value { return data[s.start:s.end] }

// allowInvalidUTF8 accepts text such as half a surrogate pair, because model servers do. A
// repeated key is still refused. With two "model" keys, the gateway might read one and the
// server the other.
var allowInvalidUTF8 = jsontext.AllowInvalidUTF8(true)

// Parse reads the body of a request for a kind of route.
func Parse(kind paths.Kind, contentType string, data []byte) (Prompt, error) {
	if kind == paths.Other || kind == paths.Stored {
		model, err := modelOf(contentType, data)
		return Prompt{Model: model}, err
	}
	var b body
	if err := decode(data, &b); err != nil {
		return Prompt{}, err
	}
	if kind == paths.Unknown && b.Model == "" {
		return Prompt{}, errors.New("model is missing")
	}
	p := Prompt{Model: b.Model, Continues: cmp.Or(b.Previous, idOf(b.Conversation.in(data))), salt: b.CacheSalt, text: make([]byte, 0, len(data))}
	// Chat templates put these before the messages.
	p.add(b.Tools.in(data))
	p.add(b.System.in(data))
	p.add(b.Instructions.in(data))
	var err error
	switch {
	case kind == paths.Conversations:
		p.add(b.Items.in(data))
	case kind == paths.Responses:
		p.add(b.Input.in(data))
	case kind == paths.Chat, kind == paths.Messages, kind != paths.Completions && len(b.Messages) > 0:
		err = p.addMessages(b.Messages, data)
	case kind == paths.Embeddings && b.Input.isMissing() && !b.Content.isMissing():
		p.add(b.Content.in(data))
	case kind == paths.Embeddings:
		err = p.addRequired("input", b.Input.in(data))
	case b.PromptEmbeds.isMissing():
		err = p.addRequired("prompt", b.Prompt.in(data))
	}
	return p, err
}

func decode[T any](data []byte, into *T) error {
	err := json.Unmarshal(data, into, allowInvalidUTF8)
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok && wrong.JSONPointer != "" {
		return fmt.Errorf("%s has the wrong type", strings.ReplaceAll(string(wrong.JSONPointer[1:]), "/", "."))
	} else if err != nil {
		return errors.New("the body is not one JSON object with distinct keys")
	}
	return nil
}

// modelOf reads only the model, from a JSON object or a form. Any other body names none.
func modelOf(contentType string, data []byte) (string, error) {
	if media, parameters, _ := mime.ParseMediaType(contentType); media == "multipart/form-data" {
		return modelInForm(multipart.NewReader(bytes.NewReader(data), parameters["boundary"])), nil
	}
	var b struct {
		Model string `json:"model"`
	}
	if jsontext.Value(data).Kind() != '{' {
		return "", nil
	}
	err := decode(data, &b)
	return b.Model, err
}

// modelInForm leaves it to the server to refuse a damaged form.
func modelInForm(form *multipart.Reader) string {
	const mostParts, longestName = 1000, 4096
	for range mostParts {
		part, err := form.NextRawPart()
		if err != nil {
			break
		}
		if part.FormName() == "model" {
			name, _ := io.ReadAll(io.LimitReader(part, longestName))
			return string(name)
		}
	}
	return ""
}

// idOf reads a conversation, which is an id or an object that has one.
func idOf(conversation jsontext.Value) string {
	var named struct {
		ID string `json:"id"`
	}
	switch conversation.Kind() {
	case '"':
		_ = decode(conversation, &named.ID) // cannot fail: it is a string
	case '{':
		_ = decode(conversation, &named) // the server will refuse an id of the wrong type
	}
	return named.ID
}

func (p *Prompt) addMessages(messages []message, data []byte) error {
	if len(messages) == 0 {
		return errors.New("messages is missing or empty")
	}
	for i, m := range messages {
		content := m.Content.in(data)
		if len(content) > 0 && !strings.ContainsRune(`"[n`, rune(content.Kind())) {
			return fmt.Errorf("messages.%d.content has the wrong type; want a string or a list of parts", i)
		}
		p.text = append(append(p.text, m.Role...), 0)
		p.add(content)
		p.text = append(p.text, 0)
	}
	return nil
}

// addRequired is like add, but fails if the value is missing or empty, or is one that add leaves out.
func (p *Prompt) addRequired(key string, value jsontext.Value) error {
	before := len(p.text)
	p.add(value)
	if added := len(p.text) - before; added == 0 || added == 1 && value.Kind() != '"' {
		return fmt.Errorf("%s is missing, empty or of the wrong type", key)
	}
	return nil
}

// add appends a JSON value to the prompt's text. It normalizes spacing and escapes, so that
// the same prompt hashes the same whichever client encoded it.
func (p *Prompt) add(value jsontext.Value) {
	switch value.Kind() {
	case '"':
		p.text, _ = jsontext.AppendUnquote(p.text, value) // invalid UTF-8 is replaced
	case '[', '{':
		p.text, _ = jsontext.AppendFormat(p.text, value, allowInvalidUTF8) // cannot fail: the value has been parsed
		// Drop the closing bracket, so that a list stays a prefix of the same list with more items.
		p.text = p.text[:len(p.text)-1]
	}
}

// Tokens estimates the prompt's length.
func (p Prompt) Tokens() int { return max(len(p.text)/BytesPerToken, 1) }

// Blocks returns how many blocks [Prompt.Prefix] hashes.
func (p Prompt) Blocks(blockBytes, maxBlocks int) int { return min(len(p.text)/blockBytes, maxBlocks) }

// Prefix splits the text into blocks of blockBytes, and hashes up to maxBlocks complete ones.
// Each hash also covers the model, the cache salt and all earlier blocks. The result is a JSON
// string with 16 hexadecimal digits per block.
func (p Prompt) Prefix(blockBytes, maxBlocks int) []byte {
	blocks := p.Blocks(blockBytes, maxBlocks)
	out := append(make([]byte, 0, 16*blocks+2), '"')
	chain := xxhash.Sum64String(p.Model + "\x00" + p.salt)
	var digest xxhash.Digest
	var sum [8]byte
	for i := range blocks {
		digest.ResetWithSeed(chain)
		_, _ = digest.Write(p.text[i*blockBytes:][:blockBytes]) // it never fails
		chain = digest.Sum64()
		binary.BigEndian.PutUint64(sum[:], chain)
		out = hex.AppendEncode(out, sum[:])
	}
	return append(out, '"')
}
