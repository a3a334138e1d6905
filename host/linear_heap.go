//go:build !linux && !darwin

package host

// A linearMemory is a guest's memory, on Go's heap.
type linearMemory struct{ data []byte }

func reserveMemory(int) (*linearMemory, error) { return new(linearMemory), nil }

func (m *linearMemory) Reallocate(size uint64) []byte {
	m.data = append(m.data, make([]byte, int(size)-len(m.data))...)
	return m.data
}

func (m *linearMemory) Free() { m.data = nil }
