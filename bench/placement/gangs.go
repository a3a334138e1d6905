package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"

	"github.com/berth-scheduler/berth"
)

const (
	blocks, racksPerBlock, hostsPerRack, gpusPerHost = 4, 8, 16, 8
	// One gang arrives at each tick. The first ones fill the cluster, and are not counted.
	ticks, warmUp = 11_000, 1000
)

func network() (hosts []berth.Candidate, labelsOf map[string]map[string]string) {
	labelsOf = map[string]map[string]string{}
	for i := range blocks * racksPerBlock * hostsPerRack {
		id, rack := fmt.Sprint("h", i), i/hostsPerRack
		labelsOf[id] = map[string]string{"block": fmt.Sprint("b", rack/racksPerBlock), "rack": fmt.Sprint("r", rack), "host": id}
		hosts = append(hosts, berth.Candidate{ID: id, Labels: labelsOf[id], Capacity: berth.Resources{"gpu": berth.Units(gpusPerHost)}})
	}
	return hosts, labelsOf
}

// randomGang has 2 to 64 members, the small counts more often, and each member takes 1, 2, 4 or 8 GPUs.
// A third of the gangs need one rack if they would fit an empty one, a third need one block, and the rest prefer one rack.
func randomGang(random *rand.Rand, id string) (r berth.Request, gpus int) {
	count, each := 2+random.IntN(1<<(1+random.IntN(6))-1), 1<<random.IntN(4)
	topology := `{"mode": "preferred", "level": "rack"}`
	switch choice := random.IntN(3); {
	case choice == 0 && count*each <= hostsPerRack*gpusPerHost:
		topology = `{"mode": "required", "level": "rack"}`
	case choice <= 1:
		topology = `{"mode": "required", "level": "block"}`
	}
	spec := map[string]json.RawMessage{"topology": json.RawMessage(topology)}
	return berth.Request{ID: id, Count: count, Demand: berth.Resources{"gpu": berth.Units(int64(each))}, Spec: spec}, count * each
}

// A gangTally adds up the gangs of all seeds.
type gangTally struct {
	arrived, admitted, gpusAsked, gpusAdmitted int
	domains                                    map[string]int // by level
}

// replay lets gangs come and go, so that they ask for about a share of the GPUs at any time. One that doesn't fit is turned away.
func (t *gangTally) replay(algorithm string, load float64, seed int) error {
	const meanGPUs = 43.125 // 11.5 members of 3.75 GPUs
	meanStay := load * blocks * racksPerBlock * hostsPerRack * gpusPerHost / meanGPUs
	hosts, labelsOf := network()
	profile := fmt.Sprintf(`picker = { plugin = "topology", config = { levels = ["block", "rack", "host"], algorithm = %q } }`, algorithm)
	return withScheduler(profile, seed, hosts, func(s *berth.Scheduler) error {
		random, leavingAt := rand.New(rand.NewPCG(uint64(seed), 0)), map[int][]string{}
		for tick := range ticks {
			for _, id := range leavingAt[tick] {
				if err := s.Release(id); err != nil {
					return err
				}
			}
			gang, gpus := randomGang(random, fmt.Sprint("gang-", tick))
			leaves := tick + 1 + int(random.ExpFloat64()*meanStay)
			placements, err := place(s, gang)
			if err != nil {
				return err
			}
			if placements != nil {
				leavingAt[leaves] = append(leavingAt[leaves], gang.ID)
			}
			if tick >= warmUp {
				t.count(gpus, placements, labelsOf)
			}
		}
		return nil
	})
}

func (t *gangTally) count(gpus int, placements []berth.Placement, labelsOf map[string]map[string]string) {
	t.arrived, t.gpusAsked = t.arrived+1, t.gpusAsked+gpus
	if placements == nil {
		return
	}
	t.admitted, t.gpusAdmitted = t.admitted+1, t.gpusAdmitted+gpus
	seen := map[string]bool{}
	for _, p := range placements {
		for level, domain := range labelsOf[p.Candidate] {
			if !seen[domain] {
				seen[domain] = true
				t.domains[level]++
			}
		}
	}
}

func compareGangAlgorithms() error {
	fmt.Println("load  algorithm  gangs admitted  GPUs admitted  blocks  racks  hosts")
	for _, load := range []float64{0.8, 1, 1.2} {
		for _, algorithm := range []string{"best-fit", "tightest"} {
			t := gangTally{domains: map[string]int{}}
			for seed := range *seeds {
				if err := t.replay(algorithm, load, seed); err != nil {
					return err
				}
			}
			mean := func(level string) float64 { return float64(t.domains[level]) / float64(t.admitted) }
			fmt.Printf("%3.0f%%  %-9s  %13.2f%%  %12.2f%%  %6.3f  %5.3f  %5.3f\n", 100*load, algorithm,
				100*float64(t.admitted)/float64(t.arrived), 100*float64(t.gpusAdmitted)/float64(t.gpusAsked), mean("block"), mean("rack"), mean("host"))
		}
	}
	return nil
}
