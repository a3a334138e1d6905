package spread

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/berth-scheduler/berth/sdk"
)

// maxConstraints bounds the columns that one call reads.
const maxConstraints = 16

// A constraint is spec.spread, or one entry of it if it is a list.
type constraint struct {
	By           string `json:"by"`
	Over         string `json:"over"`
	MaxPerDomain *int   `json:"max_per_domain"`
	MaxSkew      *int   `json:"max_skew"`
}

func (c *constraint) Validate() error {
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

func (cs *constraints) Validate() error {
	if len(*cs) > maxConstraints {
		return fmt.Errorf("there are %d constraints; the limit is %d", len(*cs), maxConstraints)
	}
	for i := range *cs {
		if err := (*cs)[i].Validate(); err != nil {
			return fmt.Errorf("constraint %d: %w", i+1, err)
		}
	}
	return nil
}

// A spec reads spec.spread in either of its forms.
type spec struct {
	one  sdk.Spec[constraint]
	list sdk.Spec[constraints]
	only [1]constraint
}

func (s *spec) read(b *sdk.Batch) (constraints, error) {
	if spelled := bytes.TrimSpace(b.Request().Spec("spread")); bytes.HasPrefix(spelled, []byte("[")) {
		list, err := s.list.Read(b, "spread")
		if err != nil {
			return nil, err
		}
		return *list, nil
	}
	one, err := s.one.Read(b, "spread")
	if one == nil {
		return nil, err
	}
	s.only[0] = *one
	return s.only[:], nil
}
