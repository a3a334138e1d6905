package main

import (
	"github.com/berth-scheduler/berth/sdk"
)

// bestFitPlugin is the baseline that Weng et al. call BestFit. It prefers the node with the least
// CPU and GPU free, each as a part of what the trace's largest node has.
func bestFitPlugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{Name: "best-fit", Normalize: sdk.NormalizeMinMax}, func() *bestFit { return new(bestFit) })
}

type bestFit struct{}

func (*bestFit) Score(b *sdk.Batch, scores []float64) error {
	const mostCPUs, mostGPUs = 128, 8
	subtractFree := func(resource string, most float64) {
		taken := b.Taken(resource)
		for i, capacity := range b.Capacity(resource) {
			scores[i] -= (capacity - taken[i]) / most
		}
	}
	subtractFree("cpu", mostCPUs)
	for _, device := range b.Resources("gpu/") {
		subtractFree(device, mostGPUs)
	}
	return nil
}
