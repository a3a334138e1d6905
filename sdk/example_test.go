package sdk_test

import (
	"fmt"

	"github.com/berth-scheduler/berth/sdk"
)

type coolest struct{}

func (coolest) Score(b *sdk.Batch, scores []float64) error {
	for i, celsius := range b.Metric("temperature") {
		scores[i] = 1 - celsius/100
	}
	return nil
}

// A scorer. In a guest, an init function passes the plugin to [sdk.Register].
func Example() {
	plugin := sdk.Define(sdk.Manifest{Name: "coolest", Class: sdk.Pure}, func() *coolest { return new(coolest) })
	fmt.Println(plugin.Manifest.Hooks)
	// Output: [configure score]
}
