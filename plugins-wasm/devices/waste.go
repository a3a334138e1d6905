package devices

import (
	"math"
	"slices"
)

// The measure of waste is that of fragmentation gradient descent, from Weng et al., "Beware of
// Fragmentation: Scheduling GPU-Sharing Workloads with Fragmentation Gradient Descent", USENIX ATC 2023.
// To it this adds the devices that a node has too little CPU or memory left to feed.

// headroom is how many times more devices a node may have free than it can feed at the mean rate.
// It is above 1 because a node that is short of CPU can still be filled with tasks that need little.
const headroom = 1.2

// A node is what one candidate has free.
type node struct {
	feed    feed
	devices []int64 // ascending
}

func (n node) free() (sum int64) {
	for _, free := range n.devices {
		sum += free
	}
	return sum
}

func (f *feed) covers(need *feed) bool {
	return f[0] >= need[0] && f[1] >= need[1] && f[2] >= need[2] && f[3] >= need[3]
}

// waste returns how much of a node's free devices the mix is not expected to use.
func (m *mix) waste(n node) float64 {
	free := float64(n.free())
	return free - m.usable(n) + max(free-float64(headroom*m.feedable(n)), 0)
}

// usable returns the mean, over the tasks, of the free room on the devices that the task could run on.
func (m *mix) usable(n node) (mean float64) {
	room, large := n.free(), n.devices // the devices that are large enough, and the room on them
	for i := range m.sizes {
		s := &m.sizes[i]
		for len(large) > 0 && large[0] < min(s.amount, whole) {
			room, large = room-large[0], large[1:]
		}
		if room < s.amount {
			break
		}
		mean += float64(float64(room) * s.shareFedBy(&n.feed))
	}
	return mean
}

func (s *size) shareFedBy(free *feed) (share float64) {
	if free.covers(&s.all.feed) {
		return s.all.share
	}
	for i := range s.classes {
		if c := &s.classes[i]; free.covers(&c.feed) {
			share += c.share
		}
	}
	return share
}

// feedable returns the amount of devices that a node's scarcest feeding resource is enough for.
func (m *mix) feedable(n node) float64 {
	least := math.Inf(1)
	for r, rate := range m.feedPerDevice {
		if rate > 0 {
			least = min(least, float64(n.feed[r])/rate)
		}
	}
	return least
}

// A choice is the best way to put a member on a node.
type choice struct {
	fits bool
	// deviceFree is what each of the chosen devices has free.
	deviceFree int64
	// growth is how much the node's waste grows, which may be less than 0.
	growth float64
}

// choose finds the device on which an amount adds the least waste. Of equally good ones it takes the fullest.
func (m *mix) choose(n node, need feed, amount int64) choice {
	before := m.waste(n)
	var memory [16]int64
	after := node{devices: memory[:0]}
	for r := range need {
		after.feed[r] = max(n.feed[r]-need[r], 0)
	}
	// Sums of floats differ in their last digits, and that must not decide between equal choices.
	growth := func() float64 { return math.Floor(float64((m.waste(after)-before)*1e3)+0.5) / 1e3 }

	if amount%whole == 0 {
		rest := len(n.devices) - int(amount/whole)
		if rest < 0 || amount > 0 && n.devices[rest] < whole {
			return choice{}
		}
		after.devices = n.devices[:rest]
		return choice{true, whole, growth()}
	}
	var best choice
	for d, free := range n.devices {
		if free < amount || d > 0 && free == n.devices[d-1] {
			continue
		}
		after.devices = append(after.devices[:0], n.devices...)
		after.devices[d] -= amount
		slices.Sort(after.devices[:d+1])
		if g := growth(); !best.fits || g < best.growth {
			best = choice{true, free, g}
		}
	}
	return best
}
