package sdk

import (
	"math"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/abi"
)

func TestTheHostReadsTheManifestThatAGuestSpells(t *testing.T) {
	full := Manifest{
		ABI: 1, Name: `a "name" \ é`, Version: "1", Description: "<it>", Hooks: []abi.Hook{abi.HookScore, abi.HookPick}, Class: Pure,
		Range: &Range{-1e-9, 1e21}, Normalize: NormalizeMax, Weight: new(0.1), PureFilter: true, Roles: true, Devices: true,
		Shortlist: 3, NormalizeByBounds: true, NeedsSpec: true, SpecKeys: []string{"a\n", "b"}, ConfigKeys: []string{},
	}
	for field, value := range reflect.ValueOf(full).Fields() {
		require.False(t, value.IsZero(), "%s is not tested", field.Name)
	}
	for _, want := range []Manifest{full, {ABI: 1, Name: "bare", Hooks: []abi.Hook{abi.HookFilter}}} {
		got, err := abi.ParseManifest(spellManifest(&want))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	full.Weight = new(math.NaN())
	_, err := abi.ParseManifest(spellManifest(&full))
	assert.ErrorContains(t, err, "weight")
}
