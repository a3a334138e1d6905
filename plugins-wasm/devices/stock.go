package devices

import (
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/sdk"
)

// maxDevices is the most names that the devices of one kind may have in a cluster. Each name costs a column.
const maxDevices = 256

// A stock is what the candidates of a batch have free, of the devices of one kind and of what feeds them.
type stock struct {
	devices, feeds []column

	// These are kept so that a call allocates nothing, which would wake the guest's collector.
	kind, prefix string
	names        []string
	free         []int64
}

// A column is one resource of every candidate.
type column struct {
	name     string
	free     []int64
	capacity []int64 // nil until it is needed
	// demanded is what the request's own demand takes of it.
	demanded int64
}

func columnOf(b *sdk.Batch, name string) column {
	return column{name: name, free: b.Free(name)}
}

// onDevice bounds what is free of a device. Nothing takes more than the whole of one.
func onDevice(free int64) int64 { return min(max(free, 0), whole) }

func (c *column) freeOnDevice(i int) int64 { return onDevice(c.free[i] - c.demanded) }

func (s *stock) read(b *sdk.Batch, kind string) error {
	if kind != s.kind {
		s.kind, s.prefix = kind, kind+"/"
	}
	s.names, s.devices = b.ResourcesInto(s.names, s.prefix), s.devices[:0]
	for _, name := range s.names {
		if !isNumber(name[len(s.prefix):]) {
			continue
		}
		if len(s.devices) == maxDevices {
			return sdk.Refuse("the devices of the kind %s have over %d names; number them from 0 on each candidate", kind, maxDevices)
		}
		s.devices = append(s.devices, columnOf(b, name))
	}
	for _, demand := range b.Request().Demands() {
		if strings.HasPrefix(demand.Resource, s.prefix) {
			if d := slices.IndexFunc(s.devices, func(c column) bool { return c.name == demand.Resource }); d >= 0 {
				s.devices[d].demanded = demand.Amount.Milli()
			}
		}
	}
	return nil
}

func (s *stock) readFeed(b *sdk.Batch, resources []string) {
	s.feeds = s.feeds[:0]
	for _, name := range resources {
		s.feeds = append(s.feeds, columnOf(b, name))
	}
}

// membersThatFit adds up, for each candidate, how many members of an amount its devices have room for.
func (s *stock) membersThatFit(amount int64, members []int64) []int64 {
	share := min(amount, whole)
	for _, c := range s.devices {
		for i, free := range c.free[:len(members)] {
			if free -= c.demanded; free >= share {
				members[i] += min(free, whole) / share
			}
		}
	}
	if amount > whole {
		for i := range members {
			members[i] /= amount / whole
		}
	}
	return members
}

// hasAny reports whether candidate i has such a device, free or not. The first column usually tells.
func (s *stock) hasAny(b *sdk.Batch, i int) bool {
	for d := range s.devices {
		c := &s.devices[d]
		if c.capacity == nil {
			c.capacity = b.ExactCapacity(c.name)
		}
		if c.capacity[i] > 0 {
			return true
		}
	}
	return false
}

// node returns what candidate i has free. It is good until the next call.
func (s *stock) node(i int) node {
	n := node{devices: s.free[:0]}
	for d := range s.devices {
		if free := s.devices[d].freeOnDevice(i); free > 0 {
			n.devices = append(n.devices, free)
		}
	}
	slices.Sort(n.devices)
	s.free = n.devices
	for r, c := range s.feeds {
		n.feed[r] = c.free[i]
	}
	return n
}

// take appends the first devices of candidate i that have exactly so much free, until they make up an amount.
func (s *stock) take(taken []sdk.Demand, i int, amount, deviceFree int64) []sdk.Demand {
	slices.SortStableFunc(s.devices, func(a, b column) int { return len(a.name) - len(b.name) }) // so 9 comes before 10
	for d := range s.devices {
		if c := &s.devices[d]; amount > 0 && c.freeOnDevice(i) == deviceFree {
			taken = append(taken, sdk.Demand{Resource: c.name, Amount: sdk.Milli(min(amount, whole))})
			amount -= whole
		}
	}
	return taken
}
