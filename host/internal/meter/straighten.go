package meter

// A jump forward can go straight to its segment. A jump backward needs a real
// loop, which has one way in, while the switch may enter any segment. So a small
// loop is written twice: its segments after the first as they were, for whatever
// enters there, and then the whole of it as a loop.

// The loops worth the larger code are the short ones, with few calls.
const (
	maxLoopBytes = 2000
	maxLoopCalls = 2
	maxLoopDepth = 3
)

// An item is a segment, or a loop of the segments from first to last.
type item struct {
	first, last int
	loop        bool
}

type straightener struct {
	*dispatch
	out []byte
	// open counts the labels from the switch's loop inward, and labels holds
	// for each segment the one that leads to it, or 0.
	open   int
	labels []int
}

// straighten returns code that does what the given code does, with direct jumps
// if it has Go's shape. Each segment is kept at least once and still ends a
// block, so code that was invalid stays so.
func straighten(code []byte) []byte {
	d := readDispatch(code)
	if d == nil {
		return code
	}
	s := straightener{dispatch: d, out: append(make([]byte, 0, 2*len(code)), d.before...), labels: make([]int, len(d.segments))}
	items := s.layOut(nil, 0, len(d.segments)-1)
	s.openBlocks(items)
	// Nearly every call starts at 0, and a plain branch is cheaper than a table.
	s.out = append(appendU32(append(s.out, opLocalGet), d.local), opI32Eqz)
	s.writeJump(jump{op: opBrIf, to: int(d.table[0])})
	s.out = appendU32(append(appendU32(append(s.out, opLocalGet), d.local), opBrTable), uint32(len(d.table)-1))
	for _, segment := range d.table {
		s.out = appendU32(s.out, uint32(s.open-s.labels[segment]))
	}
	s.writeItems(items, len(d.segments))
	return append(append(s.out, opEnd), d.after...)
}

func (s *straightener) layOut(items []item, first, last int) []item {
	for i := first; i <= last; i++ {
		if end := s.segments[i].loopEnd; end >= i && end <= last && s.worthALoop(i, end) {
			items = append(s.layOut(items, i+1, end), item{i, end, true})
			i = end
		} else {
			items = append(items, item{first: i, last: i})
		}
	}
	return items
}

func (s *straightener) worthALoop(first, last int) bool {
	size, calls := 0, 0
	for _, segment := range s.segments[first : last+1] {
		if size, calls = size+segment.size, calls+segment.calls; size > maxLoopBytes || calls > maxLoopCalls {
			return false
		}
	}
	return s.height(first, last) <= maxLoopDepth
}

// height counts the loops within each other, this one included. Each doubles the
// code, and it is the innermost that must not go without.
func (s *straightener) height(first, last int) (highest int) {
	var ends []int
	for i := first; i <= last; i++ {
		for len(ends) > 0 && ends[len(ends)-1] < i {
			ends = ends[:len(ends)-1]
		}
		if end := s.segments[i].loopEnd; end >= i && end <= last {
			ends = append(ends, end)
		}
		highest = max(highest, len(ends))
	}
	return highest
}

func (s *straightener) push(op byte) int {
	s.out = append(s.out, op, typeEmpty)
	s.open++
	return s.open
}

func (s *straightener) pop() {
	s.out = append(s.out, opEnd)
	s.open--
}

func (s *straightener) openBlocks(items []item) {
	for i := len(items) - 1; i >= 0; i-- {
		s.labels[items[i].first] = s.push(opBlock)
	}
}

// writeItems writes items whose blocks are open. What follows the last is the segment given, or none.
func (s *straightener) writeItems(items []item, followedBy int) {
	for i, it := range items {
		next := followedBy
		if i+1 < len(items) {
			next = items[i+1].first
		}
		s.pop()
		if s.labels[it.first] = 0; it.loop {
			s.writeLoop(it)
		} else {
			s.writeSegment(it.first, next)
		}
	}
}

func (s *straightener) writeLoop(loop item) {
	const none = -1
	s.labels[loop.first] = s.push(opLoop)
	rest, next := s.layOut(nil, loop.first+1, loop.last), none
	if s.openBlocks(rest); len(rest) > 0 {
		next = rest[0].first
	}
	s.writeSegment(loop.first, next)
	s.writeItems(rest, none)
	s.pop()
	s.labels[loop.first] = 0
}

func (s *straightener) writeSegment(i, next int) {
	moved := next != i+1
	if moved {
		s.push(opBlock)
	}
	for _, j := range s.segments[i].jumps {
		s.out = append(s.out, j.code...)
		s.writeJump(j)
	}
	if s.out = append(s.out, s.segments[i].tail...); moved {
		s.pop()
		s.writeJump(jump{op: opBr, to: i + 1})
	}
}

func (s *straightener) writeJump(j jump) {
	toSwitch := uint32(j.depth + s.open)
	switch {
	case j.outside:
		s.out = appendU32(append(s.out, j.op), toSwitch+1+uint32(min(j.to, 1<<30)))
	case s.labels[j.to] > 0:
		s.out = appendU32(append(s.out, j.op), toSwitch-uint32(s.labels[j.to]))
	default:
		// Nothing else reads the local, so it may be set even if the jump isn't taken.
		s.out = appendU32(append(append(s.out, j.store...), j.op), toSwitch)
	}
}
