package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A collection encodes and decodes the records of one kind as JSON.
type collection interface {
	sortedIDs() []string
	// encode returns nil for a record that is absent.
	encode(id string) ([]byte, error)
	// decode takes nil for a record that is absent.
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
	if data == nil {
		c.byID[id] = nil
		return nil
	}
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

// A Key names one record.
type Key struct{ Kind, ID string }

// Encoded holds the JSON of records, each on one line that ends with a newline. A record that is absent has nil.
type Encoded map[Key][]byte

// Encode returns the JSON of the records.
func (r Records) Encode() (Encoded, error) {
	encoded := make(Encoded, r.Len())
	for kind, records := range r.byKind() {
		for _, id := range records.sortedIDs() {
			data, err := records.encode(id)
			if err != nil {
				return nil, err
			}
			encoded[Key{kind, id}] = data
		}
	}
	return encoded, nil
}

// Decode fails on a kind of record or a field that it doesn't know.
func (e Encoded) Decode() (Records, error) {
	all := NewRecords()
	collections := all.byKind()
	for key, data := range e {
		if err := collections.decode(key, data); err != nil {
			return Records{}, err
		}
	}
	return all, nil
}

// collections is by kind.
type collections map[string]collection

func (c collections) decode(key Key, data []byte) error {
	into := c[key.Kind]
	if into == nil {
		return fmt.Errorf("it holds records of the unknown kind %.40q", key.Kind)
	}
	if err := into.decode(key.ID, data); err != nil {
		return fmt.Errorf("the record %.100q in %.40q cannot be read: %w", key.ID, key.Kind, err)
	}
	return nil
}
