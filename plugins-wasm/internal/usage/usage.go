// Package usage is what the resource scorers share: which resources count, and
// how full each would be with the request on it.
package usage

import (
	"fmt"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/sdk"
)

// A Resource is one that counts.
type Resource struct {
	Name   string
	Weight float64
}

// Columns is a resource across a batch, and what the request demands of it.
type Columns struct {
	Capacity, Taken []float64
	Demand          float64
}

// In fetches the resource's columns.
func (r Resource) In(b *sdk.Batch) Columns {
	return Columns{b.Capacity(r.Name), b.Taken(r.Name), b.Request().Demand(r.Name).Float()}
}

// A Meter is embedded in a scorer, and gives it config.resources.
type Meter struct {
	configured, demanded []Resource
	weights              []float64
}

// Configure reads config.resources.
func (m *Meter) Configure(c sdk.Config) error {
	const maxWeight = 1e15
	var config struct {
		Resources map[string]float64 `json:"resources"`
	}
	if err := c.Decode(&config); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(config.Resources)) {
		weight := config.Resources[name]
		if weight < 0 || weight > maxWeight {
			return fmt.Errorf("config.resources.%s is %v; want a weight from 0 to %g", name, weight, maxWeight)
		}
		m.configured = append(m.configured, Resource{name, weight})
	}
	return nil
}

// Resources returns those configured, or else those that the request demands.
func (m *Meter) Resources(b *sdk.Batch) []Resource {
	if len(m.configured) > 0 {
		return m.configured
	}
	m.demanded = m.demanded[:0]
	for _, d := range b.Request().Demands() {
		m.demanded = append(m.demanded, Resource{d.Resource, 1})
	}
	return m.demanded
}

// WeightedMean gives each candidate the weighted mean of base + slope × f over
// the resources that it has, where f is the share in use, at most 1.
func (m *Meter) WeightedMean(b *sdk.Batch, scores []float64, base, slope float64) error {
	m.weights = sdk.Zeroed(m.weights, len(scores))
	weights, counted := m.weights[:len(scores)], false
	for _, r := range m.Resources(b) {
		if r.Weight > 0 {
			counted = true
			accumulate(scores, weights, r.In(b), r.Weight)
		}
	}
	if !counted {
		return sdk.ErrAbstain
	}
	for i, weight := range weights {
		if weight > 0 {
			scores[i] = base + float64(slope*scores[i])/weight
		}
	}
	return nil
}

func accumulate(sums, weights []float64, u Columns, weight float64) {
	// Equal lengths let the compiler drop the loop's bounds checks.
	n, demand := len(u.Capacity), u.Demand
	sums, weights, taken := sums[:n], weights[:n], u.Taken[:n]
	for i, c := range u.Capacity {
		if c > 0 {
			sums[i] += float64(weight * Share(taken[i]+demand, c))
			weights[i] += weight
		}
	}
}

// Share returns how much of a capacity above 0 is in use, at most 1.
func Share(used, capacity float64) float64 {
	if used > capacity {
		return 1
	}
	return used / capacity
}
