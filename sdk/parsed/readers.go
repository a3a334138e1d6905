package parsed

import (
	"errors"
	"strconv"
	"strings"
)

// A Field says where one key of an object goes. It comes from [Key].
type Field struct {
	name string
	read func(Value) error
}

// Key reads a key into a variable. If the key is missing or null, the variable stays as it is.
func Key[T any](name string, into *T, read func(Value) (T, error)) Field {
	return Field{name, func(v Value) (err error) {
		*into, err = read(v)
		return err
	}}
}

// Read reads an object. A key that has no field is an error that names it.
// As in encoding/json, a key may differ from its field's name in case.
func (v Value) Read(fields ...Field) error {
	if ok, err := v.has(KindObject, "an object"); !ok {
		return err
	}
	for key, value := range v.Entries() {
		field := find(fields, key)
		if field == nil {
			return unknownKey(key, fields)
		}
		if value.Kind() == KindNull {
			continue
		}
		if err := field.read(value); err != nil {
			return under(field.name, err)
		}
	}
	return nil
}

func find(fields []Field, key string) (found *Field) {
	for i := range fields {
		if fields[i].name == key || found == nil && strings.EqualFold(fields[i].name, key) {
			found = &fields[i]
		}
	}
	return found
}

func unknownKey(key string, fields []Field) error {
	message, before := "unknown key "+strconv.Quote(key), "; want "
	for _, f := range fields {
		message, before = message+before+f.name, ", "
	}
	return errors.New(message)
}

// A wrongType is a value of another type than its reader wants.
type wrongType struct {
	path          string // the keys that lead to it, each after a dot
	found, wanted string
}

func (e *wrongType) Error() string { return "found " + e.found + "; want " + e.wanted }

func under(key string, err error) error {
	if e, ok := err.(*wrongType); ok { //nolint:errorlint // whoever wraps one says where it is
		return &wrongType{"." + key + e.path, e.found, e.wanted}
	}
	return err
}

// Describe spells a reader's error about the value that has a name. For a value of the wrong type it
// adds the keys that lead there, as in "config.limit: found string; want a whole number".
func Describe(name string, err error) string {
	if e, ok := err.(*wrongType); ok { //nolint:errorlint // as above
		name += e.path
	}
	return name + ": " + err.Error()
}

// List makes a reader of a list.
func List[T any](read func(Value) (T, error)) func(Value) ([]T, error) {
	return func(v Value) (items []T, err error) {
		_, err = v.has(KindList, "a list")
		for item := range v.Items() {
			value, err := read(item)
			if err != nil {
				return nil, err
			}
			items = append(items, value)
		}
		return items, err
	}
}

// Map makes a reader of an object whose keys may be anything.
func Map[T any](read func(Value) (T, error)) func(Value) (map[string]T, error) {
	return func(v Value) (map[string]T, error) {
		if ok, err := v.has(KindObject, "an object"); !ok {
			return nil, err
		}
		entries := map[string]T{}
		for key, entry := range v.Entries() {
			value, err := read(entry)
			if err != nil {
				return nil, err
			}
			entries[key] = value
		}
		return entries, nil
	}
}

// Optional makes a reader that gives a pointer, so that a missing key can be told from a zero.
func Optional[T any](read func(Value) (T, error)) func(Value) (*T, error) {
	return func(v Value) (*T, error) {
		if v.Kind() == KindNull {
			return nil, nil
		}
		value, err := read(v)
		return &value, err
	}
}
