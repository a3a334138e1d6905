package meter

import "embed"

//go:embed code.go dispatch.go meter.go opcodes.go reader.go sections.go straighten.go
var source embed.FS

// Version returns the meter's own source. Whoever keeps metered modules keys
// them by it, so that none outlives a change to the meter, with no number to forget.
func Version() (text []byte) {
	files, _ := source.ReadDir(".") // embedded files cannot fail
	for _, file := range files {
		content, _ := source.ReadFile(file.Name())
		text = append(text, content...)
	}
	return text
}
