package meter

// The meter's locals, counted from the end of the function's own.
const (
	stackLocal = iota // the budget that is left for this function's callees
	scratchLocal
	meterLocals
)

// What some instructions cost beyond the one unit of each.
const (
	costOfLeavingCode = 64 // growing a memory or a table runs in the runtime
	bytesPerUnitShift = 3
)

// A block is an open block, loop or if, or the function itself.
type block struct {
	// For a loop: where its cost goes in the output, and the cost of the code
	// around it, whose counting resumes at its end.
	costAt    int
	outerCost uint32
}

// A body is a function that is being rewritten.
type body struct {
	*rewriter
	r      reader
	out    []byte
	locals int
	open   []block
	blocks int
	joins  int // besides the blocks
	// cost counts the instructions of the innermost loop, or of the function,
	// without those of loops inside it, which pay for themselves.
	cost         uint32
	instructions int
	calls        bool
}

func (w *rewriter) codeSection(r *reader) []byte {
	var b body
	var function []byte
	next := len(w.Imports)
	return vector(r, make([]byte, 0, len(r.data)+len(r.data)/4), 0, func(out []byte) []byte {
		code := r.sized()
		if next == len(w.functions) {
			refuse("there are more bodies than functions")
		}
		if len(code) > maxBodyBytes {
			refuse("function %d has %d bytes; the limit is %d", next, len(code), maxBodyBytes)
		}
		b = body{rewriter: w, r: reader{code}, out: b.out[:0], open: b.open[:0]}
		function = b.rewrite(function[:0], uint32(next))
		next++
		return appendSized(out, function)
	})
}

func (b *body) rewrite(out []byte, function uint32) []byte {
	b.locals = len(b.signature(function).Params)
	out = vector(&b.r, out, 1, func(out []byte) []byte {
		count := b.r.u32()
		if count > maxLocals || b.locals+int(count) > maxLocals {
			refuse("function %d has over %d locals, which is the limit", function, maxLocals)
		}
		b.locals += int(count)
		return append(appendU32(out, count), b.r.valueType())
	})
	out = append(out, meterLocals, typeI32)
	if b.rewriter.locals += b.locals; b.rewriter.locals > maxModuleLocals {
		refuse("the module has over %d locals, which is the limit", maxModuleLocals)
	}

	b.r.data = straighten(b.r.data)
	for b.open = append(b.open, block{}); len(b.open) > 0; {
		b.instruction()
	}
	b.r.end()
	variables, joins := int64(b.locals+b.mutableGlobals), int64(b.blocks+b.joins)
	if b.work += variables * variables * joins; variables*joins > maxFunctionCells || b.work > maxModuleWork {
		refuse("function %d, with %d variables and %d blocks, branches and calls, takes the module past what can be compiled in good time; build with optimization", function, variables, joins)
	}

	if b.calls { // one that calls nothing adds a single frame at most
		out = b.appendStackCheck(out)
	}
	out = appendConst(b.appendGlobal(out, opGlobalGet, fuelGlobal), b.cost)
	return append(b.appendCharge(out), b.out...)
}

// instruction copies one instruction, with what the meter puts around it.
func (b *body) instruction() {
	r := &b.r
	mark := r.data
	op := r.byte()
	b.cost++
	b.instructions++
	switch op {
	case opBlock, opIf, opLoop:
		b.begin(op, mark)
		return
	case opEnd:
		b.end()
	case opCall:
		b.beforeCall()
		b.out = appendU32(append(b.out, op), b.function(r))
		return
	case opRefFunc:
		b.out = appendU32(append(b.out, op), b.function(r))
		return
	case opCallIndirect:
		b.beforeCall()
		r.index("type", len(b.types))
		r.u32()
	case opLocalGet, opLocalSet, opLocalTee:
		r.index("local", b.locals)
	case opGlobalGet, opGlobalSet:
		r.index("global", b.globals)
	case opMemoryGrow:
		skipMemory(r)
		b.cost += costOfLeavingCode
		b.joins++
		b.out = b.appendGlobal(append(b.out, r.since(mark)...), opGlobalSet, growthGlobal)
		b.out = b.appendGlobal(b.out, opGlobalGet, growthGlobal)
		return
	case opPrefixMisc:
		b.joins++
		b.misc()
	case opBrIf, opBrTable:
		skipImmediates(r, op)
		b.joins += len(r.since(mark)) - 1 // a label takes at least a byte
	default:
		skipImmediates(r, op)
	}
	b.out = append(b.out, r.since(mark)...)
}

func (b *body) begin(op byte, mark []byte) {
	r := &b.r
	takesValues := false
	switch {
	case r.accept(typeEmpty):
	case len(r.data) > 0 && r.data[0]&0xc0 == 0x40: // a negative number of one byte
		r.valueType()
	default:
		takesValues = true
		if t := r.signed(5); t < 0 || t >= int64(len(b.types)) {
			refuse("type %d does not exist: there are %d", t, len(b.types))
		}
	}
	b.out = append(b.out, r.since(mark)...)
	b.blocks++
	var opened block
	if op == opLoop {
		b.out = b.appendGlobal(b.out, opGlobalGet, fuelGlobal)
		opened.costAt, opened.outerCost, b.cost = len(b.out), b.cost, 0
		if b.out = b.appendCharge(appendConst(b.out, 0)); !takesValues {
			// Starting the loop again, in place of going on, keeps the call's spills off the hot path.
			b.out = append(b.out[:len(b.out)-1], opBr, 1, opEnd)
		}
	}
	b.open = append(b.open, opened)
}

func (b *body) end() {
	closed := b.open[len(b.open)-1]
	b.open = b.open[:len(b.open)-1]
	if closed.costAt > 0 {
		appendConst(b.out[closed.costAt:closed.costAt:closed.costAt+constSize], min(b.cost, quantum)) // or it could never be paid
		b.cost = closed.outerCost
	}
}

// misc passes over an instruction after opPrefixMisc, and charges for its size.
func (b *body) misc() {
	switch skipMisc(&b.r) {
	case miscMemoryInit, miscMemoryCopy, miscMemoryFill:
		b.chargeForSize(bytesPerUnitShift)
	case miscTableInit, miscTableCopy:
		b.chargeForSize(1)
	case miscTableGrow, miscTableFill:
		b.cost += costOfLeavingCode
		b.chargeForSize(1)
	}
}

// chargeForSize charges for the operand on top of the stack. The shift is at
// least 1, so that the charge is a positive i32.
func (b *body) chargeForSize(shift byte) {
	b.out = b.appendLocal(b.out, opLocalTee, scratchLocal)
	b.out = b.appendGlobal(b.out, opGlobalGet, fuelGlobal)
	b.out = b.appendLocal(b.out, opLocalGet, scratchLocal)
	b.out = b.appendCharge(append(b.out, opI32Const, shift, opI32ShrU))
}

// appendCharge expects the fuel and a cost on the stack:
//
//	if (fuel -= cost) < 0 { tick(); fuel = quantum }
func (b *body) appendCharge(out []byte) []byte {
	out = b.appendGlobal(append(out, opI32Sub), opGlobalSet, fuelGlobal)
	out = b.appendGlobal(out, opGlobalGet, fuelGlobal)
	out = appendU32(append(out, opI32Const, 0, opI32LtS, opIf, typeEmpty, opCall), b.tick())
	return append(b.appendGlobal(appendConst(out, quantum), opGlobalSet, fuelGlobal), opEnd)
}

// appendStackCheck takes the function's frame from the budget:
//
//	if left = stack - frame; left < 0 { stack = -1; trap }
//
// The compiler may spill any value, so the estimate grows with the body. That
// also bounds the code, paid for on the way down, that a deep stack runs
// without a tick on its way back.
func (b *body) appendStackCheck(out []byte) []byte {
	const minusOne = 0x7f
	frame := uint32(128 + 16*b.locals + 4*b.instructions)
	out = append(appendConst(b.appendGlobal(out, opGlobalGet, stackGlobal), frame), opI32Sub)
	out = append(b.appendLocal(out, opLocalTee, stackLocal), opI32Const, 0, opI32LtS, opIf, typeEmpty, opI32Const, minusOne)
	return append(b.appendGlobal(out, opGlobalSet, stackGlobal), opUnreachable, opEnd)
}

// beforeCall hands the callee what is left of the budget. As every call does,
// no return has to give anything back.
func (b *body) beforeCall() {
	b.calls = true
	b.joins++
	b.out = b.appendGlobal(b.appendLocal(b.out, opLocalGet, stackLocal), opGlobalSet, stackGlobal)
}

func (b *body) appendGlobal(out []byte, op byte, global uint32) []byte {
	return appendU32(append(out, op), b.global(global))
}

func (b *body) appendLocal(out []byte, op byte, local uint32) []byte {
	return appendU32(append(out, op), uint32(b.locals)+local)
}
