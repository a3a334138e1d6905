package harness

// A Window holds the latest placements, so that a cluster keeps changing and
// never fills.
type Window[T any] struct {
	// Size is how many placements stay.
	Size int
	held []T
}

// Add notes a placement.
func (w *Window[T]) Add(placement T) { w.held = append(w.held, placement) }

// Trim releases the oldest placements, until Size are left.
func (w *Window[T]) Trim(release func(T) error) error {
	for len(w.held) > w.Size {
		if err := release(w.held[0]); err != nil {
			return err
		}
		w.held = w.held[1:]
	}
	return nil
}
