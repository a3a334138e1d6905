package simulate

import (
	"slices"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

// A kind of device, such as gpu for gpu/0 and gpu/1, is measured as one resource. A sum cannot tell whether
// a member fits, though. So a demand of devices also needs one of two resources that exist only here.

const wholeDevice = 1000

// onOneDevice is the resource that a share of a kind needs: what is free on the device that it goes to.
func (s *survey) onOneDevice(kind int) int { return len(s.resources) + 2*kind }

// wholeDevices is the resource that whole devices of a kind need: the devices that nothing uses.
func (s *survey) wholeDevices(kind int) int { return s.onOneDevice(kind) + 1 }

func (s *survey) needOfDevices(kind int, milli int64) need {
	if milli < wholeDevice {
		return need{s.onOneDevice(kind), milli}
	}
	return need{s.wholeDevices(kind), milli}
}

// totalDemand returns what all members of a request ask for together, with their devices by kind.
func totalDemand(r *berth.Request) map[string]float64 {
	total := map[string]float64{}
	for _, role := range r.AllRoles() {
		for _, amounts := range [...]berth.Resources{role.Demand, role.Devices()} {
			for resource, amount := range amounts {
				total[resource] += amount.Float() * float64(role.Count)
			}
		}
	}
	return total
}

// addKinds adds a node's devices to the stocks of their kinds.
func (f *fleet) addKinds(n *node) {
	for _, device := range slices.Clone(n.stocks) {
		name := f.survey.resources[device.resource]
		if engine.ResourceKind(name) == name {
			continue
		}
		kind, _ := slices.BinarySearch(f.survey.resources, engine.ResourceKind(name))
		at, found := slices.BinarySearchFunc(n.stocks, kind, func(s stock, resource int) int { return s.resource - resource })
		if !found {
			n.stocks = slices.Insert(n.stocks, at, stock{resource: kind})
		}
		s := &n.stocks[at]
		s.capacity, s.free, s.devices = s.capacity+device.capacity, s.free+device.free, append(s.devices, device.free)
	}
}

// strandedOf returns how much of a stock no request that demands it could use. Each device is judged by itself.
func (f *fleet) strandedOf(n *node, s *stock, demands demandTree) (stranded int64) {
	rest := s.free
	for _, free := range s.devices {
		usable := demands.anyFits(1, func(d demand) bool {
			return f.fits(n, d) && !slices.ContainsFunc(d, func(each need) bool {
				return each.resource == f.survey.onOneDevice(s.resource) && each.milli > free || each.resource == f.survey.wholeDevices(s.resource) && free < wholeDevice
			})
		})
		if rest -= free; !usable {
			stranded += free
		}
	}
	if rest > 0 && !demands.anyFits(1, func(d demand) bool { return f.fits(n, d) }) {
		stranded += rest
	}
	return stranded
}

// freeOf returns what a node has free of a resource, which may be one of the two for devices.
func (f *fleet) freeOf(n *node, resource int) (free int64) {
	ofStock := resource
	if beyond := resource - len(f.survey.resources); beyond >= 0 {
		ofStock = beyond / 2
	}
	at, found := slices.BinarySearchFunc(n.stocks, ofStock, func(s stock, resource int) int { return s.resource - resource })
	if !found {
		return 0
	}
	if resource == ofStock {
		return n.stocks[at].free
	}
	for _, device := range n.stocks[at].devices {
		if resource == f.survey.onOneDevice(ofStock) {
			free = max(free, device)
		} else if device >= wholeDevice {
			free += wholeDevice
		}
	}
	return free
}
