// Package network knows the levels of a fleet's network, such as block and rack, as the topology picker uses them.
// It says which domain a candidate is in, and where a replacement for a gang's member may go.
package network

import (
	"encoding/json"
	"slices"
	"strings"
)

// SpecKey is the key of a request's spec that holds a [Spec].
const SpecKey = "topology"

// ModeRequired keeps a gang in one domain of its level.
const ModeRequired = "required"

// A Spec is how close together a gang wants its members.
type Spec struct {
	Mode       string `json:"mode,omitempty"`
	Level      string `json:"level,omitempty"`
	SliceLevel string `json:"slice_level,omitempty"`
	SliceSize  int    `json:"slice_size,omitempty"`
}

// Levels returns the "levels" of a picker's settings: label names, widest level first. It returns nil if there are none.
func Levels(pickerConfig []byte) []string {
	var config struct{ Levels []string }
	if json.Unmarshal(pickerConfig, &config) != nil {
		return nil
	}
	return config.Levels
}

// Path returns the labels that name a domain of one level. They include the
// wider levels, because two blocks may each have a rack of the same name.
func Path(levels []string, level string) []string {
	if i := slices.Index(levels, level); i >= 0 {
		return levels[:i+1]
	}
	return []string{level}
}

// Domain returns a key for the domain that a candidate with some labels is in.
func Domain(labels map[string]string, path []string) string {
	values := make([]string, len(path))
	for i, level := range path {
		values[i] = labels[level]
	}
	return strings.Join(values, "\x00")
}

// Widening returns the paths of the domains that a replacement may share with the rest of its gang, the narrowest first.
// The empty path stands for the whole fleet.
func (s Spec) Widening(levels []string) (paths [][]string) {
	if s.Mode == ModeRequired {
		return [][]string{Path(levels, s.Level)}
	}
	if s.Level != "" {
		for path := Path(levels, s.Level); len(path) > 0; path = path[:len(path)-1] {
			paths = append(paths, path)
		}
	}
	return append(paths, nil)
}
