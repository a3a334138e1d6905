package berth

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// changesTo tells a person, with a line for each profile that differs, what another version has in place of this one's.
func (v *version) changesTo(next *version) (lines []string) {
	names := maps.Clone(v.profileIDs)
	maps.Copy(names, next.profileIDs)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		before, after := v.partsOf(name), next.partsOf(name)
		gone := slices.DeleteFunc(slices.Clone(before), func(part string) bool { return slices.Contains(after, part) })
		come := slices.DeleteFunc(slices.Clone(after), func(part string) bool { return slices.Contains(before, part) })
		if len(gone)+len(come) > 0 {
			lines = append(lines, fmt.Sprintf("%s now has %s in place of %s", name, cmp.Or(strings.Join(come, ", "), "nothing"), cmp.Or(strings.Join(gone, ", "), "nothing")))
		} else if v.profileIDs[name] != next.profileIDs[name] {
			line := name + " now has other settings"
			if next.config.Profiles[name].Canary.Profile != "" {
				line += ", or its canary has changed"
			}
			lines = append(lines, line)
		}
	}
	return lines
}

func (v *version) partsOf(profile string) (parts []string) {
	for _, p := range v.plugins {
		if p.profile == profile && p.module != nil {
			parts = append(parts, fmt.Sprintf("%s (%.12s)", p.entry.Name, p.module.Digest()))
		} else if p.profile == profile {
			parts = append(parts, p.entry.Name+" (built in)")
		}
	}
	own := v.config.Profiles[profile]
	if own.Shadow != "" {
		parts = append(parts, "the shadow "+own.Shadow)
	}
	if own.Canary.Profile != "" {
		parts = append(parts, fmt.Sprintf("the canary %s at %v%%", own.Canary.Profile, own.Canary.Percent))
	}
	return parts
}
