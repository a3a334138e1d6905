//go:build linux || darwin

package host

import "syscall"

// A linearMemory is a guest's memory, mapped outside Go's heap. It grows without
// a copy, costs only the pages that the guest touches, and goes back to the
// system as soon as the instance ends.
type linearMemory struct{ mapping []byte }

func reserveMemory(limit int) (*linearMemory, error) {
	mapping, err := syscall.Mmap(-1, 0, limit, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_NORESERVE)
	return &linearMemory{mapping}, err
}

func (m *linearMemory) Reallocate(size uint64) []byte { return m.mapping[:size:size] }

func (m *linearMemory) Free() {
	if m.mapping != nil {
		_ = syscall.Munmap(m.mapping) // it fails only for what was never mapped
		m.mapping = nil
	}
}
