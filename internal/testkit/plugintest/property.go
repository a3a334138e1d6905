package plugintest

import (
	"cmp"
	"flag"
	"fmt"
	"iter"
	"os"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// seedVariable, in the environment, chooses the cases of every property test.
const seedVariable = "BERTH_SEED"

// Seed returns the run's seed, which is 1 unless the environment gives another.
// If the test fails, it says how to get the same cases again.
func Seed(t testing.TB) uint64 {
	t.Helper()
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv(seedVariable), "1"), 10, 32)
	require.True(t, err == nil && seed > 0, "%s must be a whole number from 1 to 4294967295", seedVariable)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("to get the same cases again, set %s=%d", seedVariable, seed)
		}
	})
	return seed
}

// Seeds yields a seed for each of so many cases. Runs with different seeds share none.
func Seeds(t testing.TB, cases int) iter.Seq[uint64] {
	t.Helper()
	first := firstOfRun(Seed(t))
	return func(yield func(uint64) bool) {
		for i := range uint64(cases) {
			if !yield(first + i) {
				return
			}
		}
	}
}

func firstOfRun(seed uint64) uint64 { return (seed - 1) << 32 }

// Check runs a property from the run's seed, unless -rapid.seed gives another.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	seed := Seed(t)
	configureRapid.Do(func() {
		for name, value := range map[string]string{"rapid.seed": fmt.Sprint(firstOfRun(seed) + 1), "rapid.checks": "400", "rapid.nofailfile": "true"} {
			if f := flag.Lookup(name); f.Value.String() == f.DefValue {
				_ = f.Value.Set(value)
			}
		}
	})
	rapid.Check(t, property)
}

var configureRapid sync.Once
