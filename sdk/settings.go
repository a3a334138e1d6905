package sdk

import (
	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk/parsed"
)

// Config holds a plugin's settings as a JSON object; it is empty if none were given.
type Config []byte

// Read reads the settings into their fields. A key that has no field is an error that names it.
func (c Config) Read(fields ...parsed.Field) error {
	if len(c) == 0 {
		return nil
	}
	v, err := parsed.Parse(c)
	if err == nil {
		err = v.Read(fields...)
	}
	return badValue("config", err)
}

// badValue is a [BadRequest] that does without package fmt, which a guest would have to pay for.
func badValue(path string, err error) error {
	if err == nil {
		return nil
	}
	return &statusError{abi.StatusBadRequest, parsed.Describe(path, err)}
}

// A Spec reads one key of the request's spec into a T. It remembers what it
// has read, because requests repeat and reading is slow in a guest. Keep
// it in a field of the plugin; the zero value is ready.
//
// If *T has a method Validate() error, a value that fails it is a bad request.
type Spec[T any] struct {
	key     string
	decoded map[string]*T
	bytes   int
}

// Parse returns what a reader makes of the key's value, or nil if the request has none. The caller must
// not change the result, and must always give the same reader. The error is a [BadRequest] that names the key.
func (s *Spec[T]) Parse(b *Batch, key string, read func(parsed.Value) (T, error)) (*T, error) {
	raw, value := s.recall(b, key)
	if raw == nil {
		return value, nil
	}
	v, err := parsed.Parse(append([]byte{}, raw...)) // the result may keep parts of it
	if value = new(T); err == nil {
		*value, err = read(v)
	}
	if err == nil {
		err = validate(value)
	}
	if err != nil {
		return nil, badValue("spec."+key, err)
	}
	s.remember(key, raw, value)
	return value, nil
}

func validate(target any) error {
	if v, ok := target.(interface{ Validate() error }); ok {
		return v.Validate()
	}
	return nil
}

// recall returns the key's JSON if that has yet to be read, and otherwise its value, which may be nil.
func (s *Spec[T]) recall(b *Batch, key string) (unread []byte, value *T) {
	raw := b.Request().Spec(key)
	if raw == nil || string(raw) == "null" {
		return nil, nil
	}
	if value, ok := s.decoded[string(raw)]; ok && s.key == key {
		return nil, value
	}
	return raw, nil
}

func (s *Spec[T]) remember(key string, raw []byte, value *T) {
	const maxEntries, maxBytes = 256, 1 << 16
	if s.decoded == nil || s.key != key || len(s.decoded) == maxEntries || s.bytes > maxBytes {
		*s = Spec[T]{key: key, decoded: map[string]*T{}}
	}
	s.decoded[string(raw)] = value
	s.bytes += len(raw)
}

// ReadAmount is a reader of a number, or of a quantity in a string.
func ReadAmount(v parsed.Value) (Amount, error) {
	if text, _ := v.Text(); v.Kind() == parsed.KindText {
		return ParseAmount(text)
	}
	return ParseAmount(string(v.JSON()))
}
