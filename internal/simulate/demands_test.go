package simulate

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASearchDoesNotTryEachDemand(t *testing.T) {
	var demands []demand
	for i := range int64(4096) {
		demands = append(demands, demand{{0, i}, {1, 4096 - i}})
	}
	tries := 0
	anyFits := func(first, second int64) bool {
		return treeOf(demands).anyFits(1, func(d demand) bool {
			tries++
			return d[0].milli <= first && d[1].milli <= second
		})
	}
	assert.True(t, anyFits(2996, 1100))
	assert.False(t, anyFits(2995, 1100))
	assert.Less(t, tries, 2*50)
}
