package sdk

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
)

// All that is in this file goes through encoding/json. A guest pays for that only if it calls one of these functions.
// settings.go has the smaller way.

// Decode reads the settings into the value that target points to, as
// encoding/json does. A key that target has no field for is an error that
// names it. Without settings, target stays as it is.
//
// It calls [DecodeJSON], which adds over a megabyte to a guest. [Config.Read] does not.
func (c Config) Decode(target any) error {
	if len(c) == 0 {
		return nil
	}
	return decodeStrictly("config", c, target)
}

// Read is like [Spec.Parse], but decodes the value as [Config.Decode] does.
func (s *Spec[T]) Read(b *Batch, key string) (*T, error) {
	raw, value := s.recall(b, key)
	if raw == nil {
		return value, nil
	}
	value = new(T)
	if err := decodeStrictly("spec."+key, raw, value); err != nil {
		return nil, err
	}
	s.remember(key, raw, value)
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
	if err == nil {
		err = validate(target)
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
