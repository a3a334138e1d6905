package meter

// Go compiles a function to one loop that starts with a switch:
//
//	loop  block … block  local.get $pc  br_table …  end  code  end  code … end
//
// and each jump to "i32.const N; local.set $pc; br $loop". Every jump would then
// pay the meter's charge, an indirect branch and a shuffle of all registers.
// This file reads a function of that shape, and straighten.go writes it again
// with direct jumps. The result is metered like any other code, so a mistake
// here could make a guest wrong, but not unstoppable.

// A dispatch is a function that was cut up at its switch.
type dispatch struct {
	before, after []byte // the loop; before ends with its header
	local         uint32
	table         []uint32 // the segment for each value of the local; the last is the default
	segments      []segment
}

// A segment is the code that follows the end of one of the switch's blocks.
type segment struct {
	jumps       []jump
	tail        []byte // the code after the last jump
	size, calls int
	// loopEnd is the last segment that jumps back to this one, or -1.
	loopEnd int
}

// A jump leaves a segment.
type jump struct {
	code  []byte // since the jump before
	op    byte   // br or br_if
	depth int    // the blocks that are open within the segment
	// It goes to a segment, or to a label outside the loop, counted from there.
	to      int
	outside bool
	// store is how the original set the local, if it went by the switch.
	store []byte
}

// skip passes over one instruction, and returns its opcode and first index.
func skip(r *reader) (op byte, index uint32) {
	switch op = r.byte(); op {
	case opBlock, opLoop, opIf:
		r.signed(5)
	case opEnd:
	case opI32Const:
		index = uint32(r.signed(5))
	case opBr, opBrIf, opCall, opRefFunc, opLocalGet, opLocalSet, opLocalTee, opGlobalGet, opGlobalSet:
		index = r.u32()
	case opCallIndirect:
		r.u32()
		r.u32()
	case opMemoryGrow:
		skipMemory(r)
	case opPrefixMisc:
		skipMisc(r)
	default:
		skipImmediates(r, op)
	}
	return op, index
}

func (r *reader) accept(bytes ...byte) bool {
	if len(r.data) < len(bytes) || string(r.data[:len(bytes)]) != string(bytes) {
		return false
	}
	r.data = r.data[len(bytes):]
	return true
}

// readDispatch returns nil unless the function's first loop has Go's shape, and
// its local serves nothing but the switch.
func readDispatch(code []byte) *dispatch {
	const maxPrologue = 16 // instructions
	r := &reader{code}
	for i := 0; !r.accept(opLoop, typeEmpty); i++ {
		if len(r.data) == 0 || i == maxPrologue {
			return nil
		}
		if op, _ := skip(r); op == opLoop {
			return nil
		}
	}
	d, blocks := &dispatch{before: r.since(code)}, 0
	for r.accept(opBlock, typeEmpty) {
		blocks++
	}
	if !r.accept(opLocalGet) {
		return nil
	}
	if d.local = r.u32(); !r.accept(opBrTable) {
		return nil
	}
	for range uint64(r.u32()) + 1 {
		if d.table = append(d.table, r.u32()); int64(d.table[len(d.table)-1]) >= int64(blocks) {
			return nil
		}
	}
	if !r.accept(opEnd) {
		return nil
	}
	// One more segment, which is empty, stands for the end of the loop.
	d.segments = make([]segment, blocks+1)
	for i := range d.segments {
		d.segments[i].loopEnd = -1
	}
	for i := range blocks {
		if !d.readSegment(r, i) {
			return nil
		}
	}
	for d.after = r.data; len(r.data) > 0; {
		if op, index := skip(r); op == opLocalGet && index == d.local {
			return nil
		}
	}
	return d
}

// An instruction is one that was just read.
type instruction struct {
	at    []byte // the code from it on
	op    byte
	index uint32
}

func (d *dispatch) readSegment(r *reader, i int) bool {
	s, start, from := &d.segments[i], r.data, r.data
	ahead := len(d.segments) - 2 - i // the blocks that are still open
	var last [4]instruction          // the latest first
	for depth := 0; ; {
		copy(last[1:], last[:])
		last[0].at = r.data
		last[0].op, last[0].index = skip(r)
		switch op, index := last[0].op, int(last[0].index); {
		case op == opBlock, op == opLoop, op == opIf:
			depth++
		case op == opEnd && depth == 0:
			s.tail, s.size = from[:len(from)-len(last[0].at)], len(start)-len(r.data)
			return true
		case op == opEnd:
			depth--
		case op == opCall, op == opCallIndirect:
			s.calls++
		case op == opBrTable, op == opElse && depth == 0, op == opLocalGet && last[0].index == d.local:
			return false
		case (op == opBr || op == opBrIf) && index >= depth:
			j, begin := jump{op: op, depth: depth, to: i + 1 + index - depth}, last[0].at
			if index-depth > ahead {
				j.to, j.outside = index-depth-ahead-1, true
			} else if index-depth == ahead {
				if op != opBr || last[1].op != opLocalSet || last[1].index != d.local || last[2].op != opI32Const {
					return false
				}
				j.to, begin = int(d.table[min(last[2].index, uint32(len(d.table)-1))]), last[2].at
				if j.store = begin[:len(begin)-len(last[0].at)]; j.to <= i {
					d.segments[j.to].loopEnd = i
				}
				// An if that holds nothing but the jump is a conditional jump.
				if last[3].op == opIf && last[3].at[1] == typeEmpty && r.accept(opEnd) {
					depth--
					j.op, j.depth, begin = opBrIf, depth, last[3].at
				}
			}
			j.code, from, last = from[:len(from)-len(begin)], r.data, [4]instruction{}
			s.jumps = append(s.jumps, j)
		}
	}
}
