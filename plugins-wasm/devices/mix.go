package devices

import (
	"cmp"
	"math"
	"slices"

	"github.com/berth-scheduler/berth/plugins-wasm/internal/hash"
)

// Limits that bound the time of a call, whatever the tasks are.
const (
	maxClasses     = 128
	maxInsistences = 32
)

// A mix is the tasks that a cluster sees, as far as they bear on one kind of device.
type mix struct {
	kind string
	// sizes has the tasks that take such devices, the smallest first. All their shares add up to 1.
	sizes []size
	// feedPerDevice is what all tasks ask for of each feeding resource, over what they ask for of the devices.
	// The tasks that take no device count too, since they use up the same CPUs.
	feedPerDevice [maxFeeds]float64
	insisted      []insistence
	// fingerprint differs between mixes that would find different waste.
	fingerprint uint64
}

// A size is the classes that take one amount of devices.
type size struct {
	amount  int64
	classes []class
	// all has the sum of their shares, and the most that any of them needs of each resource.
	all class
}

// A class is tasks that are alike.
type class struct {
	amount int64
	feed   feed
	share  float64
}

// An insistence is the share, of all the devices asked for, that tasks want only among some models.
type insistence struct {
	models []string
	share  float64
}

// mixesOf returns a mix for each kind of device that the tasks take.
func mixesOf(tasks []task) (mixes []*mix) {
	for _, t := range tasks {
		for _, w := range t.wants {
			if len(mixes) < maxKinds && !slices.ContainsFunc(mixes, func(m *mix) bool { return m.kind == w.kind }) {
				mixes = append(mixes, mixOf(w.kind, tasks))
			}
		}
	}
	return mixes
}

func mixOf(kind string, tasks []task) *mix {
	m := &mix{kind: kind, fingerprint: hash.Text(kind)}
	type shape struct {
		amount int64
		feed   feed
	}
	var classes []class
	classOf := map[shape]int{}
	var members, devices float64
	for _, t := range tasks {
		for r, amount := range t.feed {
			m.feedPerDevice[r] += float64(t.weight * float64(amount))
		}
		amount := t.wants.of(kind)
		if amount == 0 {
			continue
		}
		c, known := classOf[shape{amount, t.feed}]
		if !known {
			c, classes = len(classes), append(classes, class{amount: amount, feed: t.feed})
			classOf[shape{amount, t.feed}] = c
		}
		classes[c].share += t.weight
		members += t.weight
		devices += float64(t.weight * float64(amount))
		m.noteInsistence(t.models, float64(t.weight*float64(amount)))
	}
	if len(classes) == 0 {
		return m
	}
	for c := range classes {
		classes[c].share /= members
	}
	for r := range m.feedPerDevice {
		m.feedPerDevice[r] /= devices
		m.mark(math.Float64bits(m.feedPerDevice[r]))
	}
	for k := range m.insisted {
		m.insisted[k].share /= devices
	}
	slices.SortFunc(classes, func(a, b class) int {
		return cmp.Or(cmp.Compare(a.amount, b.amount), slices.Compare(a.feed[:], b.feed[:]))
	})
	for _, c := range thinned(classes) {
		m.add(c)
	}
	return m
}

func (m *mix) mark(number uint64) { m.fingerprint = hash.Mix(m.fingerprint + number) }

func (m *mix) noteInsistence(models []string, devices float64) {
	if len(models) == 0 {
		return
	}
	if k := slices.IndexFunc(m.insisted, func(in insistence) bool { return slices.Equal(in.models, models) }); k >= 0 {
		m.insisted[k].share += devices
	} else if len(m.insisted) < maxInsistences {
		m.insisted = append(m.insisted, insistence{models, devices})
	}
}

// thinned bounds the number of classes, which are sorted. It counts each rare one as the next larger that it keeps.
func thinned(classes []class) []class {
	if len(classes) <= maxClasses {
		return classes
	}
	kept, share := classes[:0], 0.0
	for i, c := range classes {
		if share += c.share; share >= 1.0/maxClasses || i == len(classes)-1 {
			c.share, share = share, 0
			kept = append(kept, c)
		}
	}
	return kept
}

// add takes the classes in the order of their amounts.
func (m *mix) add(c class) {
	if len(m.sizes) == 0 || m.sizes[len(m.sizes)-1].amount != c.amount {
		m.sizes = append(m.sizes, size{amount: c.amount})
	}
	s := &m.sizes[len(m.sizes)-1]
	s.classes = append(s.classes, c)
	s.all.share += c.share
	for r, amount := range c.feed {
		s.all.feed[r] = max(s.all.feed[r], amount)
		m.mark(uint64(amount))
	}
	m.mark(uint64(c.amount))
	m.mark(math.Float64bits(c.share))
}
