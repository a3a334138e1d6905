package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
)

// A collection encodes and decodes the records of one kind as JSON.
type collection interface {
	sortedIDs() []string
	// encode returns nil for a record that is absent.
	encode(id string) ([]byte, error)
	decode(id string, data []byte) error
}

type typedCollection[T any] struct {
	byID map[string]*T
	idOf func(*T) string // nil if a record doesn't hold its own id
}

func (c typedCollection[T]) sortedIDs() []string { return slices.Sorted(maps.Keys(c.byID)) }

func (c typedCollection[T]) encode(id string) ([]byte, error) {
	if c.byID[id] == nil {
		return nil, nil
	}
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // escaping could push a request's spec over its size limit
	err := encoder.Encode(c.byID[id])
	return data.Bytes(), err
}

// decode refuses a field that it doesn't know, since the next write would drop it.
func (c typedCollection[T]) decode(id string, data []byte) error {
	record := new(T)
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(record); err != nil {
		return err
	}
	if c.idOf != nil && c.idOf(record) != id {
		return errors.New("it holds another id than it is filed under")
	}
	c.byID[id] = record
	return nil
}
