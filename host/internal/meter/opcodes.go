package meter

const (
	typeI32       = 0x7f
	typeV128      = 0x7b
	typeFuncref   = 0x70
	typeExternref = 0x6f
	typeFunction  = 0x60
	typeEmpty     = 0x40
)

const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opSelect       = 0x1b
	opSelectTyped  = 0x1c
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opTableGet     = 0x25
	opTableSet     = 0x26
	opFirstAccess  = 0x28 // i32.load
	opLastAccess   = 0x3e // i64.store32
	opMemorySize   = 0x3f
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opFirstNumeric = opI32Eqz
	opI32Eqz       = 0x45
	opI32LtS       = 0x48
	opI32Sub       = 0x6b
	opI32ShrU      = 0x76
	opLastNumeric  = 0xc4 // i64.extend32_s
	opRefNull      = 0xd0
	opRefIsNull    = 0xd1
	opRefFunc      = 0xd2
	opPrefixMisc   = 0xfc
	opPrefixSIMD   = 0xfd
)

// The instructions after opPrefixMisc.
const (
	miscLastTruncation = iota + 7
	miscMemoryInit
	miscDataDrop
	miscMemoryCopy
	miscMemoryFill
	miscTableInit
	miscElemDrop
	miscTableCopy
	miscTableGrow
	miscTableSize
	miscTableFill
)

// skipImmediates passes over an instruction that is copied as it is.
func skipImmediates(r *reader, op byte) {
	switch {
	case op >= opFirstNumeric && op <= opLastNumeric:
	case op >= opFirstAccess && op <= opLastAccess:
		skipAddress(r)
	case op == opI32Const:
		r.signed(5)
	case op == opI64Const:
		r.signed(10)
	case op == opF32Const:
		r.take(4)
	case op == opF64Const:
		r.take(8)
	case op == opBr, op == opBrIf, op == opTableGet, op == opTableSet:
		r.u32()
	case op == opBrTable:
		for range uint64(r.u32()) + 1 {
			r.u32()
		}
	case op == opMemorySize:
		skipMemory(r)
	case op == opSelectTyped:
		if r.byte() != 1 {
			refuse("select must name one type")
		}
		r.valueType()
	case op == opRefNull:
		r.valueType()
	case op == opPrefixSIMD:
		skipSIMD(r)
	case op == opUnreachable, op == opNop, op == opElse, op == opReturn, op == opDrop, op == opSelect, op == opRefIsNull:
	default:
		refuse("opcode 0x%02x is not part of WebAssembly 2.0", op)
	}
}

func skipAddress(r *reader) {
	// A later proposal gives large alignments a third immediate.
	r.index("alignment", 5)
	r.u32()
}

func skipMemory(r *reader) {
	if r.byte() != 0 {
		refuse("an instruction names a memory other than 0")
	}
}

// subOpcode reads what follows a prefix. It must be in its shortest form: were
// the runtime to read a padded one otherwise, it would run code that the meter
// never saw.
func subOpcode(r *reader) uint32 {
	mark := r.data
	op := r.u32()
	if read := r.since(mark); len(read) > 1 && read[len(read)-1] == 0 {
		refuse("an opcode is padded")
	}
	return op
}

func skipMisc(r *reader) (op uint32) {
	switch op = subOpcode(r); op {
	case miscMemoryInit:
		r.u32()
		skipMemory(r)
	case miscMemoryCopy:
		skipMemory(r)
		skipMemory(r)
	case miscMemoryFill:
		skipMemory(r)
	case miscTableInit, miscTableCopy:
		r.u32()
		r.u32()
	case miscTableGrow, miscTableFill, miscDataDrop, miscElemDrop, miscTableSize:
		r.u32()
	default:
		if op > miscLastTruncation {
			refuse("opcode 0xfc %d is not part of WebAssembly 2.0", op)
		}
	}
	return op
}

func skipSIMD(r *reader) {
	switch op := subOpcode(r); {
	case op <= 0x0b, op == 0x5c, op == 0x5d: // loads and stores
		skipAddress(r)
	case op <= 0x0d: // const and shuffle
		r.take(16)
	case op >= 0x15 && op <= 0x22: // extract and replace a lane
		r.byte()
	case op >= 0x54 && op <= 0x5b: // load and store a lane
		skipAddress(r)
		r.byte()
	case op > 0xff:
		refuse("SIMD opcode 0x%x is not part of WebAssembly 2.0", op)
	}
}
