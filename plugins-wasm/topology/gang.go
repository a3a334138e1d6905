package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/sdk/parsed"
)

type mode string

const (
	required      mode = "required"
	preferred     mode = "preferred"
	unconstrained mode = "unconstrained"
)

type spec struct {
	Mode       mode
	Level      string
	SliceLevel string
	SliceSize  *int
}

func readSpec(v parsed.Value) (s spec, err error) {
	err = v.Read(
		parsed.Key("mode", (*string)(&s.Mode), parsed.Value.Text),
		parsed.Key("level", &s.Level, parsed.Value.Text),
		parsed.Key("slice_level", &s.SliceLevel, parsed.Value.Text),
		parsed.Key("slice_size", &s.SliceSize, parsed.Optional(parsed.Value.Int)),
	)
	return s, err
}

// A gang is a request in terms of the configured levels.
type gang struct {
	mode      mode
	algorithm algorithm
	level     int
	// Without slices, each member is one, at the level of the candidates.
	sliced                bool
	sliceLevel, sliceSize int
	slices                int
}

func newGang(s *spec, c *config, count int) (g gang, err error) {
	s = cmp.Or(s, new(spec))
	g = gang{mode: cmp.Or(s.Mode, unconstrained), algorithm: cmp.Or(c.Algorithm, bestFit), sliceSize: 1, slices: count}
	switch g.mode {
	case required, preferred:
		if g.level, err = findLevel(c, "level", s.Level); err != nil {
			return g, err
		}
	case unconstrained:
		if g.algorithm = cmp.Or(c.Algorithm, leastFreeCapacity); s.Level != "" {
			return g, errors.New(`level has no effect in mode unconstrained; remove it, or set mode to "required" or "preferred"`)
		}
	default:
		return g, fmt.Errorf("mode is %.40q; want required, preferred or unconstrained", s.Mode)
	}
	if g.sliced = s.SliceLevel != "" || s.SliceSize != nil; !g.sliced {
		return g, nil
	}
	switch g.sliceLevel, err = findLevel(c, "slice_level", s.SliceLevel); {
	case err != nil:
		return g, err
	case g.sliceLevel < g.level:
		return g, fmt.Errorf("slice_level %s is wider than level %s; want the same or a narrower one", s.SliceLevel, s.Level)
	case s.SliceSize == nil || *s.SliceSize < 1:
		return g, errors.New("slice_size is missing or below 1; want the number of members in a slice")
	case count%*s.SliceSize != 0:
		return g, fmt.Errorf("slice_size %d doesn't divide the count of %d", *s.SliceSize, count)
	}
	g.sliceSize, g.slices = *s.SliceSize, count / *s.SliceSize
	return g, nil
}

func findLevel(c *config, key, name string) (int, error) {
	level := slices.Index(c.Levels, name)
	if level < 0 {
		return 0, fmt.Errorf("%s is %.100q; want one of %s", key, name, strings.Join(c.Levels, ", "))
	}
	return level, nil
}
