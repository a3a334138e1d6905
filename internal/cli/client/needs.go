package client

import (
	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

// Needs returns what all members of a request ask for together, by kind of resource. It includes spec.devices.
func Needs(r berth.Request) map[string]float64 {
	needs := map[string]float64{}
	for _, role := range r.AllRoles() {
		for _, demand := range []berth.Resources{role.Demand, role.Devices()} {
			addByKind(needs, demand, role.Count)
		}
	}
	return inUnits(needs)
}

// SumByKind adds up some amounts. Numbered devices such as gpu/0 count as gpu.
func SumByKind(all ...berth.Resources) map[string]float64 {
	sums := map[string]float64{}
	for _, amounts := range all {
		addByKind(sums, amounts, 1)
	}
	return inUnits(sums)
}

// Left returns what a use leaves of a quota or a limit.
func Left(bound, used berth.Amount) float64 {
	return berth.Milli(max(bound.Milli()-used.Milli(), 0)).Float()
}

// addByKind counts in thousandths, in which 0.1 and 0.2 add up to exactly 0.3.
func addByKind(thousandths map[string]float64, amounts berth.Resources, times int) {
	for resource, amount := range amounts {
		if amount.Milli() > 0 {
			thousandths[engine.ResourceKind(resource)] += float64(amount.Milli()) * float64(times)
		}
	}
}

func inUnits(thousandths map[string]float64) map[string]float64 {
	for resource := range thousandths {
		thousandths[resource] /= 1000
	}
	return thousandths
}
