// Package topology reads the levels of the network, such as block and rack, from a profile. It
// also identifies the domain that a candidate is in at each level.
package topology

import (
	"encoding/json"
	"strings"

	"github.com/berth-scheduler/berth"
)

// Levels returns the "levels" setting of a profile's picker: label names, widest level first.
// It returns nil if there is no such setting.
func Levels(p berth.Profile) []string {
	var config struct{ Levels []string }
	if p.Picker == nil || json.Unmarshal(p.Picker.Config, &config) != nil {
		return nil
	}
	return config.Levels
}

// Domain returns a key for a candidate's domain at the last of the given levels. The key
// includes the wider levels too, because two blocks may each have a rack of the same name.
func Domain(labels map[string]string, levels []string) string {
	values := make([]string, len(levels))
	for i, level := range levels {
		values[i] = labels[level]
	}
	return strings.Join(values, "\x00")
}
