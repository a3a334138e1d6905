package scaffold

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// checksumFile lists the files of the copy as Berth wrote them, in the format of sha256sum. An
// update uses it to tell an older SDK's files from those that the author has edited or added.
const checksumFile = "berth-sdk.sum"

// The first release wrote no checksumFile. These stand in for it, one for each language.
var (
	//go:embed first-release/go.sha256
	firstGo string
	//go:embed first-release/rust.sha256
	firstRust string
	//go:embed first-release/c.sha256
	firstC string

	firstReleaseChecksums = map[string]string{"go": firstGo, "rust": firstRust, "c": firstC}
)

// checksum ignores the kind of line ends, which git may change in a checkout.
func checksum(content []byte) string {
	return fmt.Sprintf("%x", sha256.Sum256(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))))
}

func formatChecksums(files map[string][]byte) (text []byte) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		text = fmt.Appendf(text, "%s  %s\n", checksum(files[name]), name)
	}
	return text
}

var checksumLine = regexp.MustCompile(`^([0-9a-f]{64})  (\S+)\s*$`)

// parseChecksums maps each file's name to its checksum. It skips other lines, such as the marks
// of a merge conflict, and then reports that the text is not intact.
func parseChecksums(text string) (checksums map[string]string, intact bool) {
	checksums, intact = map[string]string{}, true
	for line := range strings.Lines(text) {
		if match := checksumLine.FindStringSubmatch(line); match != nil {
			checksums[match[2]] = match[1]
		} else {
			intact = false
		}
	}
	return checksums, intact
}
