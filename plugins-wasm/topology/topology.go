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
	"github.com/berth-scheduler/berth/sdk/parsed"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "topology",
		Version:     "1.1.0",
		Description: "Places a gang in as few domains of the network as it can",
		Roles:       true,
		SpecKeys:    []string{"topology"},
	}, func() *picker { return new(picker) })
}

const maxLevels = 16

type config struct {
	Levels    []string
	Algorithm algorithm
	UseScores bool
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
	config     config
	spec       sdk.Spec[spec]
	tree       tree
	focus      focus
	placer     placer
	leader     leader
	rolePlacer rolePlacer
}

func (p *picker) Configure(c sdk.Config) error {
	err := c.Read(
		parsed.Key("levels", &p.config.Levels, parsed.List(parsed.Value.Text)),
		parsed.Key("algorithm", (*string)(&p.config.Algorithm), parsed.Value.Text),
		parsed.Key("use_scores", &p.config.UseScores, parsed.Value.Bool),
	)
	if err != nil {
		return err
	}
	return p.config.check()
}

func (p *picker) Pick(b *sdk.Batch, picks *sdk.Picks) error {
	s, err := p.spec.Parse(b, "topology", readSpec)
	if err != nil {
		return err
	}
	g, err := newGang(s, &p.config, b.Request().Count())
	if err != nil {
		return sdk.BadRequest("spec.topology: %v", err)
	}
	roles := b.Request().Roles()
	if g.sliced && len(roles) > 0 && !sdk.HasLeader(roles) {
		return sdk.BadRequest("spec.topology: slice_level and slice_size are for members that are alike, with at most one leader; these roles cannot have slices")
	}
	p.tree.read(b, &p.config)
	p.placer.tree, p.placer.gang, p.placer.leader = &p.tree, g, nil
	if sdk.HasLeader(roles) {
		p.leader.tree, p.leader.gang = &p.tree, &p.placer.gang
		p.leader.room, p.leader.workersBeside = b.RoomFor(roles[leaderRole].Name), b.RoomBesideLeader()
		p.placer.leader = &p.leader
	}
	alike := len(roles) == 0 || sdk.HasLeader(roles)
	if !alike || !p.buildTightestDomain() {
		if err := p.tree.build(&p.config, &p.placer.gang); err != nil {
			return err
		}
	}
	if alike {
		err = p.placer.place(picks)
	} else {
		p.rolePlacer.tree, p.rolePlacer.gang = &p.tree, p.placer.gang
		err = p.rolePlacer.place(picks)
	}
	if err != nil && len(roles) > 0 && g.mode != required && !g.sliced && b.RoomMayGrow() {
		return sdk.ErrAbstain // the host then brings one role at a time, and each may take several rounds
	}
	return err
}

// buildTightestDomain builds a tree of just the one domain that the gang goes to, if that is quickly found.
func (p *picker) buildTightestDomain() (built bool) {
	const tries = 6 // a domain that holds the workers may have no room for their leader
	g := &p.placer.gang
	if !g.chosenByRoom(&p.config) {
		return false
	}
	p.placer.at = p.focus.find(&p.tree, g)
	for range min(len(p.focus.holders), tries) {
		if h := p.focus.next(); !p.tree.buildOver(p.tree.runs.sorted[h.from:h.to], g) {
			return false
		}
		if p.placer.chosen = p.tree.everyDomain(p.placer.chosen, p.placer.at); p.placer.tightest() >= 0 {
			return true
		}
	}
	return false
}
