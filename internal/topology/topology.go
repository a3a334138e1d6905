// Package topology finds the levels of the network in a profile.
package topology

import (
	"encoding/json"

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
