//go:build !amd64

package kernel

// useAVX is for the tests, which try each way that there is.
var useAVX = false

func run(steps []step, table []operand, n int) { runPlain(steps, table, n) }

func bounds(values []float64) Bounds { return noBounds.with(values) }

func count(values []float64, wanted float64) int { return countPlain(values, wanted) }
