// Package metric is a scorer that returns one metric as it is. With normalize,
// reverse and range, it ranks by any number:
//
//	config = { metric = "price" }
//	normalize = "min-max"
//	reverse = true
//
// A candidate whose metric is missing or stale scores 0, reversed or not.
package metric

import (
	"errors"

	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/parsed"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "metric",
		Version:     "1.0.0",
		Description: "Scores each candidate by one of its metrics",
		Class:       sdk.Pure,
		SpecKeys:    []string{},
	}, func() *scorer { return new(scorer) })
}

type scorer struct {
	metric string
}

func (s *scorer) Configure(c sdk.Config) error {
	if err := c.Read(parsed.Key("metric", &s.metric, parsed.Value.Text)); err != nil || s.metric != "" {
		return err
	}
	return errors.New(`config.metric is missing; name the metric, as in config = { metric = "price" }`)
}

func (s *scorer) Score(b *sdk.Batch, scores []float64) error {
	copy(scores, b.Metric(s.metric))
	return nil
}
