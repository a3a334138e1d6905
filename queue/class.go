package queue

import (
	"cmp"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/sdk"
)

// A class is the shapes that can use the same candidates, as far as the size of their demands allows.
// They have the same queue, profile, canary, spec, only and exclude, and demand the same resources.
type class struct {
	key     digest
	bit     uint8 // classes share a bit only if there are more than 64
	shapes  int
	profile string
	// rejected has the nodes that are rejected for what all its shapes have in common.
	rejected rejections
}

type classes struct {
	byKey map[digest]*class
	onBit [64]int
}

func (cs *classes) join(r *engine.Request, canary string) *class {
	alike := engine.Request{ID: canary, Queue: r.Queue, Profile: r.Profile, Spec: r.Spec, Only: r.Only, Exclude: r.Exclude, Demand: namesOf(r.Demand)}
	for _, role := range r.Roles {
		alike.Roles = append(alike.Roles, engine.Role{Spec: role.Spec, Demand: namesOf(role.Demand)})
	}
	key, _ := digestOf(&alike)
	c := cs.byKey[key]
	if c == nil {
		if cs.byKey == nil {
			cs.byKey = map[digest]*class{}
		}
		c = &class{key: key, profile: cmp.Or(r.Profile, engine.DefaultProfile), bit: uint8(slices.Index(cs.onBit[:], slices.Min(cs.onBit[:])))}
		cs.byKey[key] = c
		cs.onBit[c.bit]++
	}
	c.shapes++
	return c
}

// namesOf returns a demand with all amounts made equal.
func namesOf(demand engine.Resources) engine.Resources {
	names := maps.Clone(demand)
	for resource := range names {
		names[resource] = sdk.Units(1)
	}
	return names
}

func (cs *classes) leave(c *class) {
	c.shapes--
	if c.shapes == 0 {
		delete(cs.byKey, c.key)
		cs.onBit[c.bit]--
	}
}

// WaitingProfiles returns the profiles that waiting requests need, sorted.
func (m *Machine) WaitingProfiles() []string {
	profiles := map[string]bool{}
	for _, c := range m.classes.byKey {
		profiles[c.profile] = true
	}
	for j := range m.preemptors {
		profiles[cmp.Or(j.Request.Profile, engine.DefaultProfile)] = true
	}
	return slices.Sorted(maps.Keys(profiles))
}
