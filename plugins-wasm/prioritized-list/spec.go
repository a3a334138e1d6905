package prioritizedlist

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/parsed"
)

const (
	maxClaims       = 32
	maxAlternatives = 8
	maxResources    = 64 // in all claims; each takes two columns
)

type claim struct {
	Name           string
	FirstAvailable []alternative
	reason         string
}

type alternative struct {
	Name   string
	Demand map[string]sdk.Amount
	needs  []need
}

// A need is a demand above 0, on one of the resources of a layout.
type need struct {
	resource int
	milli    int64
}

// A layout is spec.claims with its resources numbered, and the claims that compete grouped.
type layout struct {
	claims    []claim
	resources []string
	rivalries []rivalry
}

// A rivalry is claims that are linked by the resources they share. No choice
// outside it bears on a choice within, so each is searched by itself.
type rivalry struct {
	claims []int
	reason string
}

func readLayout(v parsed.Value) (l layout, err error) {
	if l.claims, err = parsed.List(readClaim)(v); err == nil {
		err = l.lay()
	}
	return l, err
}

func readClaim(v parsed.Value) (c claim, err error) {
	err = v.Read(parsed.Key("name", &c.Name, parsed.Value.Text), parsed.Key("first_available", &c.FirstAvailable, parsed.List(readAlternative)))
	return c, err
}

func readAlternative(v parsed.Value) (a alternative, err error) {
	err = v.Read(parsed.Key("name", &a.Name, parsed.Value.Text), parsed.Key("demand", &a.Demand, parsed.Map(sdk.ReadAmount)))
	return a, err
}

// lay checks the claims, and works out the rest of the layout from them.
func (l *layout) lay() error {
	if len(l.claims) > maxClaims {
		return fmt.Errorf("there are %d; the limit is %d", len(l.claims), maxClaims)
	}
	for i := range l.claims {
		c := &l.claims[i]
		if err := checkName(c.Name, slices.IndexFunc(l.claims, func(o claim) bool { return o.Name == c.Name }) < i); err != nil {
			return fmt.Errorf("[%d]: %w", i, err)
		}
		if err := l.prepare(c); err != nil {
			return fmt.Errorf("claim %s: %w", c.Name, err)
		}
	}
	l.findRivalries()
	return nil
}

func checkName(name string, repeated bool) error {
	if name == "" || len(name) > abi.MaxName {
		return fmt.Errorf("a name is missing, or over %d bytes", abi.MaxName)
	}
	if repeated {
		return fmt.Errorf("the name %q is used twice", name)
	}
	return nil
}

func (l *layout) prepare(c *claim) error {
	if n := len(c.FirstAvailable); n < 1 || n > maxAlternatives {
		return fmt.Errorf("first_available has %d alternatives; want 1 to %d", n, maxAlternatives)
	}
	var names []string
	for i := range c.FirstAvailable {
		a := &c.FirstAvailable[i]
		if err := checkName(a.Name, slices.Contains(names, a.Name)); err != nil {
			return fmt.Errorf("first_available[%d]: %w", i, err)
		}
		names = append(names, a.Name)
		for _, resource := range slices.Sorted(maps.Keys(a.Demand)) {
			if err := checkName(resource, false); err != nil {
				return fmt.Errorf("first_available[%d].demand: %w", i, err)
			}
			if milli := a.Demand[resource].Milli(); milli > 0 {
				a.needs = append(a.needs, need{l.number(resource), milli})
			}
			if len(l.resources) > maxResources {
				return fmt.Errorf("the claims name over %d resources, which is the limit", maxResources)
			}
		}
	}
	c.reason = fmt.Sprintf("no room for claim %s (%s)", c.Name, strings.Join(names, " or "))
	return nil
}

func (l *layout) number(resource string) int {
	if !slices.Contains(l.resources, resource) {
		l.resources = append(l.resources, resource)
	}
	return slices.Index(l.resources, resource)
}

func (l *layout) findRivalries() {
	uses := make([]uint64, len(l.claims)) // a bit for each resource of the claim's rivalry
	for i, c := range l.claims {
		for _, a := range c.FirstAvailable {
			for _, n := range a.needs {
				uses[i] |= 1 << n.resource
			}
		}
		own := uses[i]
		for _, earlier := range uses[:i] {
			if earlier&own != 0 {
				uses[i] |= earlier
			}
		}
		for j := range i {
			if uses[j]&own != 0 {
				uses[j] = uses[i]
			}
		}
	}
	for i := range l.claims {
		if uses[i] != 0 && slices.Index(uses, uses[i]) < i {
			continue
		}
		var r rivalry
		var names []string
		for j, c := range l.claims {
			if j == i || uses[i] != 0 && uses[j] == uses[i] {
				r.claims, names = append(r.claims, j), append(names, c.Name)
			}
		}
		if r.reason = l.claims[i].reason; len(names) > 1 {
			r.reason = "no room for claims " + strings.Join(names, " and ") + " together"
		}
		l.rivalries = append(l.rivalries, r)
	}
}
