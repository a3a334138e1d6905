package tinymodel

import (
	"bytes"
	"encoding/binary"
)

// alignment is GGUF's default for the start of each tensor.
const alignment = 32

// These numbers are fixed by the GGUF format.
const (
	version uint32 = 3

	typeUint32  uint32 = 4
	typeInt32   uint32 = 5
	typeFloat32 uint32 = 6
	typeString  uint32 = 8
	typeArray   uint32 = 9

	tensorOfFloat32 uint32 = 0
)

// A file collects the three sections of a GGUF file.
type file struct {
	keys, tensors               uint64
	metadata, directory, values section
}

func (f *file) set(key string, typeAndValue ...any) {
	f.keys++
	f.metadata.put(key)
	f.metadata.put(typeAndValue...)
}

// addTensor takes the length of a row first, and then the number of rows, if there are several.
func (f *file) addTensor(name string, values []float32, shape ...uint64) {
	f.tensors++
	f.directory.put(name+".weight", uint32(len(shape)), shape, tensorOfFloat32, uint64(f.values.Len()))
	f.values.put(values)
	f.values.align()
}

func (f *file) encode() []byte {
	var whole section
	whole.put([]byte("GGUF"), version, f.tensors, f.keys, f.metadata.Bytes(), f.directory.Bytes())
	whole.align()
	whole.put(f.values.Bytes())
	return whole.Bytes()
}

type section struct{ bytes.Buffer }

// put appends strings, numbers of a fixed size, and slices of either.
func (s *section) put(values ...any) {
	for _, value := range values {
		switch value := value.(type) {
		case string:
			s.put(uint64(len(value)), []byte(value))
		case []string:
			for _, text := range value {
				s.put(text)
			}
		default:
			if err := binary.Write(s, binary.LittleEndian, value); err != nil {
				panic(err)
			}
		}
	}
}

func (s *section) align() {
	s.put(make([]byte, (alignment-s.Len()%alignment)%alignment))
}
