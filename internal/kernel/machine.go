package kernel

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/berth-scheduler/berth/abi"
)

// blockSize is how many elements a formula works on at a time, so that its steps stay in the processor's first cache.
const blockSize = 256

// An operand is a block of a column, or one number for every element. The assembly knows this layout.
type operand struct {
	first  unsafe.Pointer
	stride uintptr // the bytes from one element to the next, which are 0 for a number
}

func (o operand) at(i int) float64 { return *(*float64)(unsafe.Add(o.first, uintptr(i)*o.stride)) }

// A Machine is the memory in which formulas run. It is for one goroutine at a time.
type Machine struct {
	table   []operand
	blocks  int // how many of the first operands have their memory
	numbers [][lanes]float64
}

var machines = sync.Pool{New: func() any { return new(Machine) }}

// Evaluate is [Machine.Evaluate] for all of dst, on a machine from a pool.
func (f *Formula) Evaluate(dst []float64, in *Inputs) {
	m, _ := machines.Get().(*Machine)
	m.Evaluate(f, dst, in, 0)
	machines.Put(m)
}

// Evaluate fills dst from an index on. The inputs must have passed [Formula.Check]. Dst may be one of them.
func (m *Machine) Evaluate(f *Formula, dst []float64, in *Inputs, from int) {
	m.makeRoom(f)
	sources := m.table[firstSource:][:len(f.sources)]
	for start := from; from < len(dst); from += blockSize {
		for i := range f.sources {
			switch s := &f.sources[i]; {
			case s.op == abi.OpColumn:
				sources[i] = operand{unsafe.Pointer(&in.Columns[s.index][from]), 8}
			case s.op == abi.OpCounts:
				sources[i] = operand{unsafe.Pointer(&in.Counts[s.index][from]), 4}
			case from > start:
			case s.op == abi.OpNumber:
				m.numbers[i] = repeated(in.Numbers[s.index])
				sources[i] = operand{first: unsafe.Pointer(&m.numbers[i])}
			default:
				sources[i] = operand{first: unsafe.Pointer(&s.constant)}
			}
		}
		m.table[resultOperand] = operand{unsafe.Pointer(&dst[from]), 8}
		run(f.steps, m.table, min(blockSize, len(dst)-from))
	}
}

func (m *Machine) makeRoom(f *Formula) {
	if more := firstSource + len(f.sources) - len(m.table); more > 0 {
		m.table = slices.Grow(m.table, more)[:len(m.table)+more]
		m.numbers = make([][lanes]float64, len(f.sources))
	}
	for ; m.blocks < f.blocks; m.blocks++ {
		m.table[m.blocks] = operand{unsafe.Pointer(new([blockSize]float64)), 8}
	}
}
