// Package draw is what the general pickers share: they draw one candidate for
// the member, and then more, without replacement, as fallbacks.
package draw

import (
	"fmt"
	"math/rand/v2"

	"github.com/berth-scheduler/berth/sdk"
)

// maxFallbacks bounds the passes over the batch.
const maxFallbacks = 100

// Drawn is the total of a candidate that is out of the draw.
const Drawn = -1

// A Rule draws a candidate whose total is not [Drawn]; there is at least one.
type Rule func(totals []float64, r *rand.Rand) int

// Define makes a picker that draws by the rule.
func Define(name, description string, rule Rule) sdk.Plugin {
	manifest := sdk.Manifest{Name: name, Version: "1.0.0", Description: description, SpecKeys: []string{}}
	return sdk.Define(manifest, func() *picker { return &picker{rule: rule} })
}

type picker struct {
	Fallbacks uint `json:"fallbacks"`
	rule      Rule
	left      []float64
}

func (p *picker) Configure(c sdk.Config) error {
	if err := c.Decode(p); err != nil || p.Fallbacks <= maxFallbacks {
		return err
	}
	return fmt.Errorf("config.fallbacks is %d; the limit is %d", p.Fallbacks, maxFallbacks)
}

func (p *picker) Pick(b *sdk.Batch, picks *sdk.Picks) error {
	drawn := p.rule(b.Totals(), b.Rand())
	picks.Place(drawn, 1)
	if p.Fallbacks == 0 {
		return nil
	}
	p.left = append(p.left[:0], b.Totals()...)
	for range min(int(p.Fallbacks), b.Len()-1) {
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
