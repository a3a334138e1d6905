package devices

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/parsed"
)

type settings struct {
	// FedBy has the resources that tasks need beside a device, and without which it is stranded.
	FedBy      []string
	ModelLabel string
	Mix        []givenTask
}

// A givenTask is one entry of a mix that the settings give.
type givenTask struct {
	Weight  *float64
	Demand  map[string]sdk.Amount
	Devices wants
	Models  allowedValues
}

func readSettings(c sdk.Config) (settings, error) {
	s := settings{FedBy: []string{"cpu", "memory"}, ModelLabel: "gpu_model"}
	err := c.Read(
		parsed.Key("fed_by", &s.FedBy, parsed.List(parsed.Value.Text)),
		parsed.Key("model_label", &s.ModelLabel, parsed.Value.Text),
		parsed.Key("mix", &s.Mix, parsed.List(readTask)),
	)
	if err != nil {
		return s, err
	}
	if err := s.check(); err != nil {
		return s, sdk.BadRequest("config: %s", err)
	}
	return s, nil
}

func readTask(v parsed.Value) (t givenTask, err error) {
	err = v.Read(
		parsed.Key("weight", &t.Weight, parsed.Optional(parsed.Value.Float)),
		parsed.Key("demand", &t.Demand, parsed.Map(sdk.ReadAmount)),
		parsed.Key("devices", &t.Devices, readWants),
		parsed.Key("models", &t.Models, readAllowedValues),
	)
	return t, err
}

func (s *settings) check() error {
	if len(s.FedBy) > maxFeeds {
		return fmt.Errorf("fed_by has %d resources; the limit is %d", len(s.FedBy), maxFeeds)
	}
	if len(s.Mix) > historyLength {
		return fmt.Errorf("mix has %d tasks; the limit is %d", len(s.Mix), historyLength)
	}
	for i, t := range s.Mix {
		if t.Weight != nil && (*t.Weight <= 0 || *t.Weight > math.MaxUint32) {
			return fmt.Errorf("mix[%d].weight is %v; want more than 0, and at most %d", i, *t.Weight, uint32(math.MaxUint32))
		}
		for _, resource := range slices.Sorted(maps.Keys(t.Demand)) {
			if !slices.Contains(s.FedBy, resource) {
				return fmt.Errorf("mix[%d].demand has %.100q, which fed_by does not list; give devices under the key devices, and list other resources in fed_by", i, resource)
			}
		}
	}
	return nil
}

func (s *settings) tasks() []task {
	tasks := make([]task, len(s.Mix))
	for i, given := range s.Mix {
		tasks[i] = task{weight: 1, wants: given.Devices, models: given.Models}
		if given.Weight != nil {
			tasks[i].weight = *given.Weight
		}
		for r, resource := range s.FedBy {
			tasks[i].feed[r] = given.Demand[resource].Milli()
		}
	}
	return tasks
}
