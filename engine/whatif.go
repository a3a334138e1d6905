package engine

import (
	"github.com/berth-scheduler/berth/engine/internal/table"
)

// An Overlay describes a state to assume in place of the engine's own. The zero value assumes nothing.
type Overlay struct {
	// WithoutAny takes every reservation to be gone.
	WithoutAny bool
	// Without names requests whose reservations are taken to be gone. A request that has none is skipped.
	Without []string
	// With has reservations that are taken to exist, whether they fit or not. Their leases don't matter.
	// A placement on a candidate that doesn't exist is skipped.
	//
	// If a request here really has a reservation, only the real one counts, unless Without names
	// it too. So work that is expected counts once, also at the moment when it arrives.
	With []Reservation
}

// WhatIf is a [DryRun] that decides as if an overlay were true. Filters, scorers, pickers and allocators
// all see the load and the members of that state. Nothing changes, and no plugin gets a notice.
//
// So a stateful plugin's own memory is still that of the real state.
// A decision under an overlay that assumes anything does not use the result cache.
func WhatIf(o Overlay) Option {
	return Option{dryRun: true, overlay: &o}
}

// addTo checks the overlay, and adds it to a what-if of the table's.
func (o *Overlay) addTo(w *table.WhatIf) error {
	with, err := newReservations(o.With)
	if err != nil {
		return err
	}
	w.With, w.WithoutAny = append(w.With, with...), w.WithoutAny || o.WithoutAny
	if len(w.With) > 1 {
		listed := make(map[string]bool, len(w.With))
		for _, res := range w.With {
			if listed[res.Request.ID()] {
				return failure(ErrInvalid, "the overlay has two reservations for the request %.100q", res.Request.ID())
			}
			listed[res.Request.ID()] = true
		}
	}
	for _, request := range o.Without {
		if w.Without == nil {
			w.Without = make(map[string]bool, len(o.Without))
		}
		w.Without[request] = true
	}
	return nil
}
