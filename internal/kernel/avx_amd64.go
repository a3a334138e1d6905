package kernel

// The package asks the processor itself, because a plugin's copy of the SDK has no dependencies.
var useAVX = hasAVX2()

func hasAVX2() bool

// runAVX needs at least one step and one element.
//
//go:noescape
func runAVX(steps []step, table []operand, n int)

// The next two need a length that is a multiple of 8.

//go:noescape
func boundsAVX(values []float64) (low, high float64, nan bool)

//go:noescape
func countAVX(values []float64, wanted float64) int

func run(steps []step, table []operand, n int) {
	if useAVX {
		runAVX(steps, table, n)
	} else {
		runPlain(steps, table, n)
	}
}

// wide returns how many of n elements the assembly takes.
func wide(n int) int {
	if useAVX {
		return n &^ 7
	}
	return 0
}

func bounds(values []float64) Bounds {
	b, n := noBounds, wide(len(values))
	if n > 0 {
		b.Low, b.High, b.NaN = boundsAVX(values[:n])
	}
	return b.with(values[n:])
}

func count(values []float64, wanted float64) (count int) {
	n := wide(len(values))
	if n > 0 {
		count = countAVX(values[:n], wanted)
	}
	return count + countPlain(values[n:], wanted)
}
