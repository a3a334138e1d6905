package sdk_test

import (
	"encoding/json"
	"math/big"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/sdk"
)

func TestAmountsAsUsersWriteThem(t *testing.T) {
	for text, milli := range map[string]int64{
		`0.1`: 100, `"500m"`: 500, `"256Gi"`: 256_000 << 30, `"1.5k"`: 1_500_000, `1e3`: 1_000_000, `"1E-2"`: 10, `" 2 "`: 2000, `".5"`: 500,
		`"+1."`: 1000, `0.0001`: 1, `"1n"`: 1, `1e-999999`: 1, `0e999999`: 0, `-0`: 0, `"8Pi"`: sdk.MaxMilli, `"0.001E"`: 1e18,
	} {
		var a sdk.Amount
		require.NoError(t, json.Unmarshal([]byte(text), &a), text)
		assert.Equal(t, milli, a.Milli(), text)
	}
	for text, want := range map[string]string{
		`-1`: "is negative", `"-1n"`: "is negative", `"8.0000001Pi"`: "over the limit of 8Pi", `1e999999`: "over the limit", `"1Ei"`: "over the limit",
		`"16GB"`: "not an amount", `"1,5"`: "not an amount", `""`: "not an amount", `"1.2.3"`: "not an amount", `"0x10"`: "not an amount",
		`"--1"`: "not an amount", `"1e"`: "not an amount", `null`: "not an amount", `true`: "not an amount",
	} {
		assert.ErrorContains(t, json.Unmarshal([]byte(text), new(sdk.Amount)), want, text)
	}
}

func TestParsingAgreesWithExactArithmetic(t *testing.T) {
	scales := map[string]string{"": "1", "n": "1e-9", "m": "1e-3", "k": "1e3", "T": "1e12", "e-5": "1e-5", "e7": "1e7", "Ki": "1024", "Gi": "1073741824", "Pi": "1125899906842624"}
	plugintest.Check(t, func(t *rapid.T) {
		number := rapid.StringMatching(`[0-9]{1,18}(\.[0-9]{1,20})?`).Draw(t, "number")
		for suffix, scale := range scales {
			exact, _ := new(big.Rat).SetString(number)
			factor, _ := new(big.Rat).SetString(scale)
			exact.Mul(exact, factor).Mul(exact, big.NewRat(1000, 1))
			want, rest := new(big.Int).QuoRem(exact.Num(), exact.Denom(), new(big.Int))
			want.Add(want, big.NewInt(int64(rest.Sign())))

			got, err := sdk.ParseAmount(number + suffix)
			require.Equal(t, want.Cmp(big.NewInt(sdk.MaxMilli)) > 0, err != nil, suffix)
			if err == nil {
				require.Equal(t, want.Int64(), got.Milli(), suffix)
				again, _ := sdk.ParseAmount(got.String())
				require.Equal(t, got, again)
			}
		}
	})
}
