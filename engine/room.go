package engine

import (
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/sdk"
)

// Room is the room on one candidate. It takes no account of a cordon.
type Room struct {
	// Resources has, sorted, each resource that the candidate has capacity for or that is taken on it.
	Resources []Stock
	// Members counts the members of all reservations on the candidate.
	Members int
}

// A Stock is one resource of one candidate.
type Stock struct {
	Resource string
	Capacity sdk.Amount
	// Free is what is neither used nor reserved. Overbooked is what is used and reserved beyond the capacity.
	// At least one of the two is 0.
	Free, Overbooked sdk.Amount
}

// Of returns the stock of a resource. Its amounts are 0 if the candidate knows nothing of the resource.
func (r Room) Of(resource string) Stock {
	i, found := slices.BinarySearchFunc(r.Resources, resource, func(s Stock, name string) int { return strings.Compare(s.Resource, name) })
	if !found {
		return Stock{Resource: resource}
	}
	return r.Resources[i]
}

// Fits reports whether one member of a demand fits into the free room.
func (r Room) Fits(demand Resources) bool {
	for resource, amount := range demand {
		if r.Of(resource).Free.Milli() < amount.Milli() {
			return false
		}
	}
	return true
}

// Room returns, by id, the room that some candidates would have under an overlay. The zero overlay gives
// their real room. It leaves out candidates that don't exist, and fails only if the overlay is invalid.
func (e *Engine) Room(candidates []string, o Overlay) (map[string]Room, error) {
	var whatIf table.WhatIf
	if err := o.addTo(&whatIf); err != nil {
		return nil, err
	}
	rooms := make(map[string]Room, len(candidates))
	e.read(func(r table.Reader) {
		r.Rooms(candidates, whatIf, func(id string, stocks []table.Stock, members int) {
			room := Room{make([]Stock, len(stocks)), members}
			for i, s := range stocks {
				room.Resources[i] = Stock{s.Resource, sdk.Milli(s.Capacity), sdk.Milli(max(s.Free, 0)), sdk.Milli(min(max(-s.Free, 0), sdk.MaxMilli))}
			}
			rooms[id] = room
		})
	})
	return rooms, nil
}
