// Package ordered has a sorted set that can tell an item's rank, and can skip whole ranges of items in a search.
package ordered

import "iter"

// A Set is an AVL tree. Each node has a summary S of the items below it, so that a search can skip them all.
// An item's order and its summary must not change while it is in the set.
type Set[T, S any] struct {
	compare func(a, b T) int
	// These are nil in a set without summaries.
	summarize func(T) S
	merge     func(a, b S) S

	root *node[T, S]
}

// A List is a set without summaries.
type List[T any] = Set[T, struct{}]

type node[T, S any] struct {
	summary      S
	item         T
	left, right  *node[T, S]
	size, height int32
}

// NewList returns an empty list.
func NewList[T any](compare func(a, b T) int) List[T] { return List[T]{compare: compare} }

// New returns an empty set with summaries.
func New[T, S any](compare func(a, b T) int, summarize func(T) S, merge func(a, b S) S) Set[T, S] {
	return Set[T, S]{compare: compare, summarize: summarize, merge: merge}
}

// Len returns the number of items.
func (s *Set[T, S]) Len() int { return int(s.root.count()) }

// Summary returns the summary of all items, if there are any.
func (s *Set[T, S]) Summary() (summary S, found bool) {
	if s.root == nil {
		return summary, false
	}
	return s.root.summary, true
}

// Add puts in an item, which must not be in the set yet.
func (s *Set[T, S]) Add(item T) { s.root = s.add(s.root, item) }

// Remove takes out an item, if it is in the set.
func (s *Set[T, S]) Remove(item T) { s.root = s.remove(s.root, item) }

// Reset replaces all items by some that are sorted.
func (s *Set[T, S]) Reset(sorted []T) { s.root = s.build(sorted) }

// Rank returns the number of items that come before one.
func (s *Set[T, S]) Rank(item T) (before int) {
	for n := s.root; n != nil; {
		if s.compare(n.item, item) < 0 {
			before, n = before+int(n.left.count())+1, n.right
		} else {
			n = n.left
		}
	}
	return before
}

// All yields the items in order. The set must not change meanwhile.
func (s *Set[T, S]) All() iter.Seq[T] { return s.From(func(T) bool { return true }, nil) }

// From yields the items in order, from the first one for which reached is true.
// If promising is not nil, it skips each range of items for whose summary that is false.
func (s *Set[T, S]) From(reached func(T) bool, promising func(*S) bool) iter.Seq[T] {
	return func(yield func(T) bool) { s.root.walk(reached, promising, yield) }
}

func (n *node[T, S]) walk(reached func(T) bool, promising func(*S) bool, yield func(T) bool) (goOn bool) {
	if n == nil || promising != nil && !promising(&n.summary) {
		return true
	}
	if reached(n.item) && (!n.left.walk(reached, promising, yield) || !yield(n.item)) {
		return false
	}
	return n.right.walk(reached, promising, yield)
}

func (s *Set[T, S]) build(sorted []T) *node[T, S] {
	if len(sorted) == 0 {
		return nil
	}
	middle := len(sorted) / 2
	return s.updated(&node[T, S]{item: sorted[middle], left: s.build(sorted[:middle]), right: s.build(sorted[middle+1:])})
}

func (s *Set[T, S]) add(n *node[T, S], item T) *node[T, S] {
	switch {
	case n == nil:
		n = &node[T, S]{item: item}
	case s.compare(item, n.item) < 0:
		n.left = s.add(n.left, item)
	default:
		n.right = s.add(n.right, item)
	}
	return s.balanced(n)
}

func (s *Set[T, S]) remove(n *node[T, S], item T) *node[T, S] {
	if n == nil {
		return nil
	}
	switch order := s.compare(item, n.item); {
	case order < 0:
		n.left = s.remove(n.left, item)
	case order > 0:
		n.right = s.remove(n.right, item)
	case n.left == nil:
		return n.right
	case n.right == nil:
		return n.left
	default:
		next := n.right
		for next.left != nil {
			next = next.left
		}
		n.item = next.item
		n.right = s.remove(n.right, next.item)
	}
	return s.balanced(n)
}

func (s *Set[T, S]) balanced(n *node[T, S]) *node[T, S] {
	switch lean := n.lean(); {
	case lean > 1:
		if n.left.lean() < 0 {
			n.left = s.rotatedLeft(n.left)
		}
		return s.rotatedRight(n)
	case lean < -1:
		if n.right.lean() > 0 {
			n.right = s.rotatedRight(n.right)
		}
		return s.rotatedLeft(n)
	}
	return s.updated(n)
}

func (s *Set[T, S]) rotatedLeft(n *node[T, S]) *node[T, S] {
	top := n.right
	n.right = top.left
	top.left = s.updated(n)
	return s.updated(top)
}

func (s *Set[T, S]) rotatedRight(n *node[T, S]) *node[T, S] {
	top := n.left
	n.left = top.right
	top.right = s.updated(n)
	return s.updated(top)
}

func (s *Set[T, S]) updated(n *node[T, S]) *node[T, S] {
	n.size, n.height = 1+n.left.count()+n.right.count(), 1+max(n.left.levels(), n.right.levels())
	if s.summarize != nil {
		n.summary = s.summarize(n.item)
		for _, child := range [...]*node[T, S]{n.left, n.right} {
			if child != nil {
				n.summary = s.merge(n.summary, child.summary)
			}
		}
	}
	return n
}

func (n *node[T, S]) lean() int32 { return n.left.levels() - n.right.levels() }

func (n *node[T, S]) count() int32 {
	if n == nil {
		return 0
	}
	return n.size
}

func (n *node[T, S]) levels() int32 {
	if n == nil {
		return 0
	}
	return n.height
}
