// Package topology is a picker that keeps a gang close in the network. It
// follows Kueue's topology-aware scheduling, and places all members or none.
//
//	config = { levels = ["block", "rack", "host"] }   # labels, widest first
//	"spec": {"topology": {"mode": "required", "level": "rack", "slice_level": "host", "slice_size": 2}}
//
// Mode required keeps the gang in one domain of the level, preferred widens the
// level as far as it must, and unconstrained fills the smallest gaps. A slice is
// members that share one domain of the slice level. docs/plugins.md has the steps.
package topology

import (
	"errors"
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/sdk"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "topology",
		Version:     "1.1.0",
		Description: "Places a gang in as few domains of the network as it can",
		SpecKeys:    []string{"topology"},
	}, func() *picker { return new(picker) })
}

const maxLevels = 16

type config struct {
	Levels    []string  `json:"levels"`
	Algorithm algorithm `json:"algorithm"`
	UseScores bool      `json:"use_scores"`
}

func (c *config) check() error {
	distinct := slices.Compact(slices.Sorted(slices.Values(c.Levels)))
	switch {
	case len(c.Levels) == 0:
		return errors.New(`config.levels is missing; list the labels, widest first, as in levels = ["rack", "host"]`)
	case len(c.Levels) > maxLevels || len(distinct) < len(c.Levels) || distinct[0] == "":
		return fmt.Errorf("config.levels is %q; want up to %d labels, each once", c.Levels, maxLevels)
	case !slices.Contains([]algorithm{"", bestFit, leastFreeCapacity, tightest}, c.Algorithm):
		return fmt.Errorf("config.algorithm is %q; want %q, %q or %q", c.Algorithm, bestFit, leastFreeCapacity, tightest)
	}
	return nil
}

type picker struct {
	config config
	spec   sdk.Spec[spec]
	tree   tree
	placer placer
}

func (p *picker) Configure(c sdk.Config) error {
	if err := c.Decode(&p.config); err != nil {
		return err
	}
	return p.config.check()
}

func (p *picker) Pick(b *sdk.Batch, picks *sdk.Picks) error {
	s, err := p.spec.Read(b, "topology")
	if err != nil {
		return err
	}
	g, err := newGang(s, &p.config, b.Request().Count())
	if err != nil {
		return sdk.BadRequest("spec.topology: %v", err)
	}
	if err := p.tree.build(b, &p.config, &g); err != nil {
		return err
	}
	p.placer.tree, p.placer.gang = &p.tree, g
	return p.placer.place(picks)
}
