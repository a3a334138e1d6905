package cache

import (
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

// A Request is the parts of a request that make up its shape.
type Request struct {
	Count   int
	Demands table.Amounts
	Labels  map[string]string
	Spec    map[string]json.RawMessage
}

// maxShapeBytes is the size of the largest shape whose results are kept.
const maxShapeBytes = 4096

// appendShape spells the request so that equal requests give equal bytes. It stops soon after maxShapeBytes.
func (s *Session) appendShape(shape []byte) []byte {
	r := &s.request
	shape = binary.AppendUvarint(shape, uint64(r.Count))
	shape = binary.AppendUvarint(shape, uint64(len(r.Demands)))
	for _, d := range r.Demands {
		shape = binary.AppendVarint(appendName(shape, d.Name), d.Value)
	}
	shape = appendEntries(shape, r.Labels, &s.names)
	return appendEntries(shape, r.Spec, &s.names)
}

func appendEntries[V ~string | ~[]byte](shape []byte, entries map[string]V, scratch *[]string) []byte {
	names := (*scratch)[:0]
	for name := range entries {
		names = append(names, name)
	}
	slices.Sort(names)
	*scratch = names
	shape = binary.AppendUvarint(shape, uint64(len(entries)))
	for _, name := range names {
		if len(shape) > maxShapeBytes {
			break
		}
		value := entries[name]
		shape = binary.AppendUvarint(appendName(shape, name), uint64(len(value)))
		shape = append(shape, value[:min(len(value), maxShapeBytes)]...)
	}
	return shape
}

func appendName(shape []byte, name string) []byte {
	return append(binary.LittleEndian.AppendUint32(shape, uint32(len(name))), name...)
}
