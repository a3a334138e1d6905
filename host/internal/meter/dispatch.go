package meter

// Go compiles a function to one loop that starts with a switch:
//
//	loop  block … block  local.get $pc  br_table …  end  code  end  code … end
//
// and each jump to "i32.const N; local.set $pc; br $loop". A charge at the loop
// header would therefore run on every jump. But a jump forward can go straight
// to the block that the switch would pick, since that block is still open. Only
// jumps backward then pass the header, and the rest run faster than unmetered.
//
// The shortcut is sound for any module of this shape. It only ever leads to the
// end of a block, never to a loop, so it cannot make a cycle that is not charged.

// A dispatch is the switch at the start of a loop.
type dispatch struct {
	local  uint32
	blocks int      // those opened between the loop and the switch
	labels []uint32 // the last is the default
}

// An assignment is what the instructions just passed are known to have done:
// pushed a constant, or pushed and then stored it in a local.
type assignment struct {
	value, local   uint32
	pushed, stored bool
}

// readDispatch returns the switch with which a loop's body starts, or nil.
func readDispatch(r reader) *dispatch {
	blocks := 0
	for ; len(r.data) > 2 && r.data[0] == opBlock && r.data[1] == typeEmpty; blocks++ {
		r.take(2)
	}
	if blocks == 0 || r.byte() != opLocalGet {
		return nil
	}
	d := &dispatch{local: r.u32(), blocks: blocks}
	if r.byte() != opBrTable {
		return nil
	}
	for range uint64(r.u32()) + 1 {
		d.labels = append(d.labels, r.u32())
	}
	return d
}

// shortcut returns the label that a br can take in place of its own.
func (b *body) shortcut(label uint32, before assignment) uint32 {
	innermost := len(b.open) - 1
	at := innermost - int(label)
	loop := b.open[at]
	d := loop.dispatch
	if d == nil || !before.stored || before.local != d.local {
		return label
	}
	picked := d.labels[min(before.value, uint32(len(d.labels)-1))]
	if int64(picked) >= int64(d.blocks) {
		return label
	}
	// The switch's blocks were opened one after another, right after the loop.
	nesting := d.blocks - int(picked)
	if at+nesting > innermost || b.open[at+nesting].serial != loop.serial+nesting {
		return label // that block has ended: this is a jump backward
	}
	return label - uint32(nesting)
}
