package parsed

import "unsafe"

//go:wasmimport berth parse
//go:noescape
func importParse(text *byte, textSize uint32, buffer *byte, size uint32) int32

func parse(dst, text []byte) int {
	return int(importParse(unsafe.SliceData(text), uint32(len(text)), unsafe.SliceData(dst), uint32(len(dst))))
}
