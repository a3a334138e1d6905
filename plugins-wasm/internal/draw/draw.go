// Package draw is what the general pickers share: they draw one candidate for
// the member, and then more, without replacement, as fallbacks.
package draw

import (
	"errors"
	"math/rand/v2"
	"strconv"

	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/parsed"
)

// maxFallbacks bounds the passes over the batch.
const maxFallbacks = 100

// Drawn is the total of a candidate that is out of the draw.
const Drawn = -1

// A Rule draws a candidate whose total is not [Drawn]; there is at least one.
type Rule func(totals []float64, r *rand.Rand) int

// Define makes a picker that draws by the rule.
func Define(name, description string, rule Rule) sdk.Plugin {
	return sdk.Define(manifest(name, description), func() *picker { return &picker{rule: rule} })
}

// DefineBest is [Define] for a rule that always draws a highest total. The host then passes only the best candidates.
func DefineBest(name, description string, rule Rule) sdk.Plugin {
	return sdk.Define(manifest(name, description), func() *bestPicker { return &bestPicker{picker{rule: rule}} })
}

func manifest(name, description string) sdk.Manifest {
	return sdk.Manifest{Name: name, Version: "1.0.0", Description: description, SpecKeys: []string{}}
}

type picker struct {
	fallbacks int
	rule      Rule
	left      []float64
}

type bestPicker struct{ picker }

func (p *bestPicker) Shortlist() int { return 1 + p.fallbacks }

func (p *picker) Configure(c sdk.Config) error {
	if err := c.Read(parsed.Key("fallbacks", &p.fallbacks, parsed.Value.Count)); err != nil || p.fallbacks <= maxFallbacks {
		return err
	}
	return errors.New("config.fallbacks is " + strconv.Itoa(p.fallbacks) + "; the limit is " + strconv.Itoa(maxFallbacks))
}

func (p *picker) Pick(b *sdk.Batch, picks *sdk.Picks) error {
	if b.Len() == 1 {
		picks.Place(0, 1)
		return nil
	}
	drawn := p.rule(b.Totals(), b.Rand())
	picks.Place(drawn, 1)
	if p.fallbacks == 0 {
		return nil
	}
	p.left = append(p.left[:0], b.Totals()...)
	for range min(p.fallbacks, b.Len()-1) {
		p.left[drawn] = Drawn
		drawn = p.rule(p.left, b.Rand())
		picks.FallBack(drawn)
	}
	return nil
}

// Uniform gives each candidate that is left the same chance.
func Uniform(totals []float64, r *rand.Rand) int {
	for {
		if i := r.IntN(len(totals)); totals[i] != Drawn {
			return i
		}
	}
}
