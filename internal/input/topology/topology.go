// Package topology finds the levels of the network in a profile, and names their domains.
package topology

import (
	"encoding/json"
	"strings"

	"github.com/berth-scheduler/berth"
)

// Levels returns the labels that a profile's picker is given as its levels, widest first, if any.
func Levels(p berth.Profile) []string {
	var config struct{ Levels []string }
	if p.Picker == nil || json.Unmarshal(p.Picker.Config, &config) != nil {
		return nil
	}
	return config.Levels
}

// Domain names where a candidate's labels put it, by all the levels down to
// the domain's own, as a rack's name may repeat from block to block.
func Domain(labels map[string]string, levels []string) string {
	values := make([]string, len(levels))
	for i, level := range levels {
		values[i] = labels[level]
	}
	return strings.Join(values, "\x00")
}
