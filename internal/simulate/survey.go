package simulate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/input/trace"
	"github.com/berth-scheduler/berth/internal/network"
)

// A survey is what all replays need to know of a trace beforehand.
type survey struct {
	requests, candidates int
	departures           bool
	// end is when the last thing would happen if no request waited.
	end time.Duration
	// named has the profiles that requests keep, each with the first such request.
	named      map[string]string
	ownProfile int
	// queues has those that requests name, each with the first such request.
	queues map[string]string
	// levels has, for each level that any profile knows, the labels that name its domains.
	levels map[string][]string

	resources []string // those that some candidate has, or some request demands, and the kinds of the devices among them
	// scarcest is the one of which the requests together demand the largest part. It is empty if they demand none.
	scarcest string
	// demands has, for each resource, the distinct demands that name it; nil if there is none.
	demands []demandTree
}

func takeSurvey(t trace.Trace, configs []berth.Config, current string) survey {
	s := survey{named: map[string]string{}, queues: map[string]string{}, levels: map[string][]string{}}
	for _, config := range configs {
		s.addLevels(config.Profiles)
	}
	candidates, resources := map[string]bool{}, berth.Resources{}
	for _, e := range t.Events {
		s.end = max(s.end, e.At)
		for _, c := range e.Put {
			candidates[c.ID] = true
			maps.Copy(resources, c.Capacity)
		}
		if e.Job == nil {
			continue
		}
		if e.Job.Leaves {
			s.departures, s.end = true, max(s.end, leaving(e.Job, e.At))
		}
		for _, role := range e.Job.AllRoles() {
			maps.Copy(resources, role.Demand)
			maps.Copy(resources, role.Devices())
		}
		s.queues[e.Job.Queue] = cmp.Or(s.queues[e.Job.Queue], e.Job.ID)
		if e.Job.Running != nil {
			continue
		}
		s.requests++
		if keepsProfile(e.Job, current) {
			s.named[e.Job.Profile] = cmp.Or(s.named[e.Job.Profile], e.Job.ID)
			s.ownProfile++
		}
	}
	for _, resource := range slices.Collect(maps.Keys(resources)) {
		resources[engine.ResourceKind(resource)] = berth.Amount{}
	}
	s.candidates, s.resources = len(candidates), slices.Sorted(maps.Keys(resources))
	s.scarcest = scarcestResource(t)
	s.indexDemands(t)
	return s
}

func scarcestResource(t trace.Trace) (scarcest string) {
	candidates, demanded, capacity := map[string]berth.Resources{}, map[string]float64{}, map[string]float64{}
	for _, e := range t.Events {
		for _, c := range e.Put {
			candidates[c.ID] = c.Capacity
		}
		if e.Job != nil {
			for resource, amount := range totalDemand(&e.Job.Request) {
				demanded[resource] += amount
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(candidates)) {
		for resource, amount := range candidates[id] {
			capacity[resource] += amount.Float()
			if kind := engine.ResourceKind(resource); kind != resource {
				capacity[kind] += amount.Float()
			}
		}
	}
	largest := 0.0
	for _, resource := range slices.Sorted(maps.Keys(demanded)) {
		if part := demanded[resource] / capacity[resource]; capacity[resource] > 0 && part > largest {
			scarcest, largest = resource, part
		}
	}
	return scarcest
}

func (s *survey) addLevels(profiles map[string]berth.Profile) {
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		levels := network.Levels(cmp.Or(profiles[name].Picker, new(berth.Entry)).Config)
		for i, level := range levels {
			if len(s.levels[level]) <= i {
				s.levels[level] = levels[:i+1]
			}
		}
	}
}

// keepsProfile reports whether a job names a profile other than today's. All other jobs get the profile under test.
func keepsProfile(job *trace.Job, current string) bool {
	return job.Profile != "" && job.Profile != current
}

func (s *survey) timed() bool { return s.end > 0 }

func (s *survey) indexDemands(t trace.Trace) {
	var all []demand
	for _, e := range t.Events {
		if e.Job != nil && e.Job.Running == nil {
			for _, role := range e.Job.AllRoles() {
				all = append(all, s.demandOf(&role))
			}
		}
	}
	slices.SortFunc(all, func(a, b demand) int {
		return slices.CompareFunc(a, b, func(a, b need) int { return cmp.Or(a.resource-b.resource, cmp.Compare(a.milli, b.milli)) })
	})
	naming := make([][]demand, len(s.resources))
	for _, d := range slices.CompactFunc(all, slices.Equal) {
		for _, n := range d {
			if n.resource < len(naming) {
				naming[n.resource] = append(naming[n.resource], d)
			}
		}
	}
	s.demands = make([]demandTree, len(s.resources))
	for resource, demands := range naming {
		if demands != nil {
			s.demands[resource] = treeOf(demands)
		}
	}
}

// demandOf leaves out amounts of 0, and resources that the trace knows nothing of.
func (s *survey) demandOf(role *berth.Role) demand {
	d := make(demand, 0, len(role.Demand))
	for name, amount := range role.Demand {
		if resource, known := slices.BinarySearch(s.resources, name); known && amount.Milli() > 0 {
			d = append(d, need{resource, amount.Milli()})
		}
	}
	for name, amount := range role.Devices() {
		kind, _ := slices.BinarySearch(s.resources, name)
		if d = append(d, s.needOfDevices(kind, amount.Milli())); role.Demand[name].Milli() == 0 {
			d = append(d, need{kind, amount.Milli()})
		}
	}
	slices.SortFunc(d, func(a, b need) int { return a.resource - b.resource })
	return d
}
