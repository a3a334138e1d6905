package sdk

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
)

// Config holds a plugin's settings as a JSON object; it is empty if none were given.
type Config []byte

// Decode reads the settings into the value that target points to, as
// encoding/json does. A key that target has no field for is an error that
// names it. Without settings, target stays as it is.
func (c Config) Decode(target any) error {
	if len(c) == 0 {
		return nil
	}
	return decodeStrictly("config", c, target)
}

// A Spec reads one key of the request's spec into a T. It remembers what it
// has decoded, because requests repeat and decoding is dear in a guest. Keep
// it in a field of the plugin; the zero value is ready.
//
// If *T has a method Validate() error, a value that fails it is a bad request.
type Spec[T any] struct {
	key     string
	decoded map[string]*T
	bytes   int
}

// Read returns the key's value, which the caller must not change, or nil if the
// request has none. The error is a [BadRequest] that names the key.
func (s *Spec[T]) Read(b *Batch, key string) (*T, error) {
	const maxEntries, maxBytes = 256, 1 << 16
	raw := b.Request().Spec(key)
	if raw == nil || string(raw) == "null" {
		return nil, nil
	}
	if value, ok := s.decoded[string(raw)]; ok && s.key == key {
		return value, nil
	}
	value := new(T)
	if err := decodeStrictly("spec."+key, raw, value); err != nil {
		return nil, err
	}
	if s.decoded == nil || s.key != key || len(s.decoded) == maxEntries || s.bytes > maxBytes {
		*s = Spec[T]{key: key, decoded: map[string]*T{}}
	}
	s.decoded[string(raw)] = value
	s.bytes += len(raw)
	return value, nil
}

// DecodeJSON is [json.Unmarshal], but that an unknown key is an error. It keeps
// a type's own UnmarshalJSON as strict as [Config.Decode] and [Spec.Read] are.
func DecodeJSON(data []byte, target any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(target)
}

func decodeStrictly(path string, data []byte, target any) error {
	err := DecodeJSON(data, target)
	if v, ok := target.(interface{ Validate() error }); ok && err == nil {
		err = v.Validate()
	}
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return BadRequest("%s: found %s; want %s", strings.TrimSuffix(path+"."+e.Field, "."), e.Value, describeType(e.Type))
	}
	if key, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return BadRequest("%s: unknown key %s%s", path, key, listKeys(reflect.TypeOf(target).Elem()))
	}
	return BadRequest("%s: %s", path, err)
}

// listKeys names the keys of a flat struct, or of those in a list. With objects inside, it isn't known which one had the unknown key.
func listKeys(t reflect.Type) string {
	if t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return ""
	}
	var keys []string
	for i := range t.NumField() { //nolint:modernize // Type.Fields would link more of reflect into every guest
		inner := t.Field(i).Type
		for inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice || inner.Kind() == reflect.Map {
			inner = inner.Elem()
		}
		if key, _, _ := strings.Cut(t.Field(i).Tag.Get("json"), ","); key != "" && inner.Kind() == reflect.Struct {
			return ""
		} else if key != "" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return ""
	}
	return "; want " + strings.Join(keys, ", ")
}

func describeType(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.Bool:
		return "true or false"
	case kind >= reflect.Int && kind <= reflect.Int64:
		return "a whole number"
	case kind >= reflect.Uint && kind <= reflect.Uint64:
		return "a whole number, 0 or more"
	case kind == reflect.Float32 || kind == reflect.Float64:
		return "a number"
	case kind == reflect.String:
		return "a string"
	case kind == reflect.Slice || kind == reflect.Array:
		return "a list"
	}
	return "an object"
}
