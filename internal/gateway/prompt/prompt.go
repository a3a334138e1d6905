// Package prompt extracts what routing needs from the body of an OpenAI request: the model,
// the prompt's length, and hashes of its prefix. Its errors never quote the prompt.
package prompt

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Prompt is a request's model, and the text that a server may have cached.
type Prompt struct {
	Model string
	salt  string
	text  []byte
}

type body struct {
	Model        string         `json:"model"`
	CacheSalt    string         `json:"cache_salt"`
	Messages     []message      `json:"messages"`
	Prompt       jsontext.Value `json:"prompt"`
	Input        jsontext.Value `json:"input"`
	Items        jsontext.Value `json:"items"`
	Instructions jsontext.Value `json:"instructions"`
	Tools        jsontext.Value `json:"tools"`
}

type message struct {
	Role    string         `json:"role"`
	Content jsontext.Value `json:"content"`
}

// allowInvalidUTF8 accepts text such as half a surrogate pair, because model servers do. A
// repeated key is still refused. With two "model" keys, the gateway might read one and the
// server the other.
var allowInvalidUTF8 = jsontext.AllowInvalidUTF8(true)

// Parse reads a request's body. The URL path, which may include a query, says which API the
// body is for.
func Parse(path string, data []byte) (Prompt, error) {
	var b body
	if err := json.Unmarshal(data, &b, allowInvalidUTF8); err != nil {
		if wrong, ok := errors.AsType[*json.SemanticError](err); ok && wrong.JSONPointer != "" {
			return Prompt{}, fmt.Errorf("%s has the wrong type", strings.ReplaceAll(string(wrong.JSONPointer[1:]), "/", "."))
		}
		return Prompt{}, errors.New("the body is not one JSON object with distinct keys")
	}
	if b.Model == "" {
		return Prompt{}, errors.New("model is missing")
	}
	p := Prompt{Model: b.Model, salt: b.CacheSalt, text: make([]byte, 0, len(data))}
	path, _, _ = strings.Cut(path, "?")
	pathEndsWith := func(suffix string) bool { return strings.HasSuffix(strings.TrimSuffix(path, "/"), suffix) }
	var err error
	switch {
	case pathEndsWith("/conversations"):
		err = p.addRequired("items", b.Items, `[`)
	case pathEndsWith("/responses"):
		p.add(b.Instructions)
		p.add(b.Tools)
		err = p.addRequired("input", b.Input, `"[`)
	case pathEndsWith("/embeddings"):
		err = p.addRequired("input", b.Input, `"[`)
	case pathEndsWith("/chat/completions"), len(b.Messages) > 0 && b.Prompt == nil && !pathEndsWith("/completions"):
		err = p.addMessages(b.Messages)
	default:
		err = p.addRequired("prompt", b.Prompt, `"[`)
	}
	return p, err
}

func (p *Prompt) addMessages(messages []message) error {
	if len(messages) == 0 {
		return errors.New("messages is missing or empty")
	}
	for i, m := range messages {
		if len(m.Content) > 0 && !strings.ContainsRune(`"[n`, rune(m.Content.Kind())) {
			return fmt.Errorf("messages.%d.content has the wrong type; want a string or a list of parts", i)
		}
		p.text = append(append(p.text, m.Role...), 0)
		p.add(m.Content)
		p.text = append(p.text, 0)
	}
	return nil
}

// addRequired is like add, but fails if the value is missing, empty or of the wrong type.
// kinds lists the allowed types by their first character in JSON: `"[` allows a string or a
// list.
func (p *Prompt) addRequired(key string, value jsontext.Value, kinds string) error {
	before := len(p.text)
	p.add(value)
	if added := p.text[before:]; len(added) == 0 || len(added) == 1 && value.Kind() == '[' || !strings.ContainsRune(kinds, rune(value.Kind())) {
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

// Tokens estimates the prompt's length, at four bytes a token.
func (p Prompt) Tokens() int { return max(len(p.text)/4, 1) }

// Prefix splits the text into blocks of blockBytes, and hashes up to maxBlocks complete ones.
// Each hash also covers the model, the cache salt and all earlier blocks. The result is a JSON
// string with 16 hexadecimal digits per block.
func (p Prompt) Prefix(blockBytes, maxBlocks int) []byte {
	blocks := min(len(p.text)/blockBytes, maxBlocks)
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
