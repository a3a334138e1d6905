package spread

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/berth-scheduler/berth/sdk/parsed"
)

// maxConstraints bounds the columns that one call reads.
const maxConstraints = 16

// A constraint is spec.spread, or one entry of it if it is a list.
type constraint struct {
	By           string
	Over         string
	MaxPerDomain *int
	MaxSkew      *int
}

func (c *constraint) check() error {
	switch {
	case c.By == "":
		return errors.New("by is missing; name the label of the request that makes the group")
	case c.MaxPerDomain != nil && *c.MaxPerDomain < 1:
		return fmt.Errorf("max_per_domain is %d; want 1 or more, or leave it out", *c.MaxPerDomain)
	case c.MaxSkew != nil && *c.MaxSkew < 1:
		return fmt.Errorf("max_skew is %d; want 1 or more, or leave it out", *c.MaxSkew)
	}
	return nil
}

type constraints []constraint

// readConstraints reads spec.spread in either of its forms.
func readConstraints(v parsed.Value) (constraints, error) {
	if v.Kind() != parsed.KindList {
		c, err := readConstraint(v)
		return constraints{c}, cmp.Or(err, c.check())
	}
	all, err := parsed.List(readConstraint)(v)
	if len(all) > maxConstraints {
		return nil, fmt.Errorf("there are %d constraints; the limit is %d", len(all), maxConstraints)
	}
	for i := range all {
		if err := all[i].check(); err != nil {
			return nil, fmt.Errorf("constraint %d: %w", i+1, err)
		}
	}
	return all, err
}

func readConstraint(v parsed.Value) (c constraint, err error) {
	err = v.Read(
		parsed.Key("by", &c.By, parsed.Value.Text),
		parsed.Key("over", &c.Over, parsed.Value.Text),
		parsed.Key("max_per_domain", &c.MaxPerDomain, parsed.Optional(parsed.Value.Int)),
		parsed.Key("max_skew", &c.MaxSkew, parsed.Optional(parsed.Value.Int)),
	)
	return c, err
}
