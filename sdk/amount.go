package sdk

import (
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// An Amount is an exact quantity of a resource, kept in thousandths. In JSON
// it is a number or a Kubernetes-style quantity such as "500m" or "256Gi".
type Amount struct{ milli int64 }

// MaxMilli is the largest amount, 8Pi, in thousandths.
const MaxMilli = 1000 << 53

// Units returns an amount of n whole units.
func Units(n int64) Amount {
	// Out of range stays out of range, so that validation sees it.
	return Amount{min(max(n, -1), MaxMilli/1000+1) * 1000}
}

// Milli returns an amount of n thousandths.
func Milli(n int64) Amount { return Amount{n} }

// Milli returns the amount in thousandths.
func (a Amount) Milli() int64 { return a.milli }

// Float returns the amount in units.
func (a Amount) Float() float64 { return float64(a.milli) / 1000 }

// Valid reports whether the amount lies from 0 to 8Pi.
func (a Amount) Valid() bool { return a.milli >= 0 && a.milli <= MaxMilli }

// String gives the amount as an exact decimal number.
func (a Amount) String() string {
	sign, milli := "", uint64(a.milli)
	if a.milli < 0 {
		sign, milli = "-", -milli
	}
	whole := sign + strconv.FormatUint(milli/1000, 10)
	if milli%1000 == 0 {
		return whole
	}
	return whole + "." + strings.TrimRight(strconv.FormatUint(1000+milli%1000, 10)[1:], "0")
}

// MarshalJSON writes the amount as an exact number.
func (a Amount) MarshalJSON() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalJSON reads a number or a quantity in a string.
func (a *Amount) UnmarshalJSON(data []byte) (err error) {
	text := string(data)
	if strings.HasPrefix(text, `"`) {
		if err := json.Unmarshal(data, &text); err != nil {
			return err
		}
	}
	*a, err = ParseAmount(text)
	return err
}

// ParseAmount reads a decimal number with an optional exponent or suffix: n, u,
// m, k, M, G, T, P, E, or Ki to Ei. What is finer than a thousandth rounds up.
func ParseAmount(text string) (Amount, error) {
	const maxLength = 64
	value, ok := new(big.Rat), false
	if len(text) <= maxLength {
		number, scale := splitQuantity(strings.TrimSpace(text))
		// Rat would also read fractions and hexadecimal.
		if scale != nil && strings.Trim(number, "+-.0123456789") == "" {
			if _, ok = value.SetString(number); ok {
				value.Mul(value, scale)
			}
		}
	}
	switch {
	case !ok:
		return Amount{}, fmt.Errorf(`%.70q is not an amount; want a number, or a quantity such as "500m" or "256Gi"`, text)
	case value.Sign() < 0:
		return Amount{}, fmt.Errorf("amount %s is negative; want 0 or more", text)
	}
	milli, rest := new(big.Int).QuoRem(new(big.Int).Mul(value.Num(), big.NewInt(1000)), value.Denom(), new(big.Int))
	milli.Add(milli, big.NewInt(int64(rest.Sign())))
	if milli.Cmp(big.NewInt(MaxMilli)) > 0 {
		return Amount{}, fmt.Errorf("amount %s is over the limit of 8Pi; count in a larger unit", text)
	}
	return Amount{milli.Int64()}, nil
}

// splitQuantity returns the digits of a quantity and the factor that its suffix
// stands for: nil if the suffix is unknown.
func splitQuantity(text string) (number string, scale *big.Rat) {
	suffix := strings.TrimLeft(text, "+-.0123456789")
	number = text[:len(text)-len(suffix)]
	if suffix == "" {
		return number, big.NewRat(1, 1)
	}
	if i := strings.IndexByte("KMGTPE", suffix[0]); i >= 0 && suffix[1:] == "i" {
		return number, big.NewRat(1<<(10*(i+1)), 1)
	}
	var exponent int
	if i := strings.Index("num kMGTPE", suffix); len(suffix) == 1 && i >= 0 && suffix != " " {
		exponent = 3*i - 9
	} else if e, err := strconv.Atoi(suffix[1:]); err == nil && (suffix[0] == 'e' || suffix[0] == 'E') {
		exponent = min(max(e, -200), 200) // as good as any beyond, and quick
	} else {
		return number, nil
	}
	scale, _ = new(big.Rat).SetString("1e" + strconv.Itoa(exponent))
	return number, scale
}
