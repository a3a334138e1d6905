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
	first := treeOf(demands).first(0, func(d demand) bool {
		tries++
		return d[0].milli <= 3000 && d[1].milli <= 1100
	})
	assert.Equal(t, 2996, first)
	assert.Less(t, tries, 50)
}
