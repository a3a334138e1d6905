// Package aging is a scorer that ranks waiting requests. Short requests go first, and a
// request that has waited for long overtakes them. These are the default settings:
//
//	[[queueing.order]]
//	plugin = "aging"
//	config = { head_start = "1h", patience = "24h", exponent = 4, default_estimate = "24h", min_estimate = "1s" }
//
//	score = (waited + head_start) / max(estimate, min_estimate) + (waited / patience)^exponent
//
// Each row of the batch is a request, with the metrics waited and estimate in seconds. A
// request without an estimate gets default_estimate, and a missing waited counts as 0.
//
// The score has no upper bound. The host divides it by the highest score of the batch, which
// keeps the order.
package aging

import (
	"cmp"
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/parsed"
)

// These limits keep every score finite. With a patience of 1 ns, the highest is about 1e152.
const (
	maxSeconds  = 1e10 // more than a time.Duration can be
	maxExponent = 8
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "aging",
		Version:     "1.0.0",
		Description: "Ranks waiting requests: short ones first, until another has waited for long",
		Class:       sdk.Pure,
		Normalize:   sdk.NormalizeMax,
		SpecKeys:    []string{},
	}, func() *scorer { return new(scorer) })
}

type scorer struct {
	headStart, patience, defaultEstimate, minEstimate float64 // in seconds
	exponent                                          int
}

func (s *scorer) Configure(c sdk.Config) error {
	headStart, patience, defaultEstimate, minEstimate := "1h", "24h", "24h", "1s"
	s.exponent = 4
	err := c.Read(
		parsed.Key("head_start", &headStart, parsed.Value.Text),
		parsed.Key("patience", &patience, parsed.Value.Text),
		parsed.Key("exponent", &s.exponent, parsed.Value.Int),
		parsed.Key("default_estimate", &defaultEstimate, parsed.Value.Text),
		parsed.Key("min_estimate", &minEstimate, parsed.Value.Text),
	)
	if err != nil {
		return err
	}
	if s.exponent < 1 || s.exponent > maxExponent {
		return fmt.Errorf("config.exponent is %d; want a whole number from 1 to %d", s.exponent, maxExponent)
	}
	return cmp.Or(
		readSeconds(&s.headStart, "head_start", headStart, 0),
		readSeconds(&s.patience, "patience", patience, time.Nanosecond),
		readSeconds(&s.defaultEstimate, "default_estimate", defaultEstimate, time.Nanosecond),
		readSeconds(&s.minEstimate, "min_estimate", minEstimate, time.Nanosecond),
	)
}

func readSeconds(seconds *float64, key, text string, least time.Duration) error {
	d, err := time.ParseDuration(text)
	if err != nil {
		return fmt.Errorf(`config.%s is %.40q; want a duration in hours, minutes or seconds, such as "48h" or "90s"`, key, text)
	}
	if d < least {
		return fmt.Errorf("config.%s is %.40q; want at least %v", key, text, least)
	}
	*seconds = d.Seconds()
	return nil
}

func (s *scorer) Score(b *sdk.Batch, scores []float64) error {
	waited, estimate := b.Metric("waited"), b.Metric("estimate")
	for i := range scores {
		scores[i] = s.score(waited[i], estimate[i])
	}
	return nil
}

func (s *scorer) score(waited, estimate float64) float64 {
	waited = min(positiveOr(waited, 0), maxSeconds)
	estimate = max(positiveOr(estimate, s.defaultEstimate), s.minEstimate)
	// math.Pow may round differently in the native and .wasm builds, so multiply instead.
	ratio, overdue := waited/s.patience, 1.0
	for range s.exponent {
		overdue = float64(overdue * ratio)
	}
	return (waited+s.headStart)/estimate + overdue
}

// positiveOr returns x if it is above 0. A missing metric is NaN, so it gives the fallback.
func positiveOr(x, fallback float64) float64 {
	if x > 0 {
		return x
	}
	return fallback
}
