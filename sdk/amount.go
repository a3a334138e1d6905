package sdk

import (
	"encoding/json"
	"fmt"
	"slices"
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
		if *a, err = ParseAmount(strings.TrimSuffix(text[1:], `"`)); err == nil && len(text) > 1 && strings.HasSuffix(text, `"`) {
			return nil // a quantity needs no escapes, and files have very many quantities
		}
		var unquoted string
		if err := json.Unmarshal(data, &unquoted); err != nil {
			return err
		}
		text = unquoted
	}
	*a, err = ParseAmount(text)
	return err
}

// ParseAmount reads a decimal number with an optional exponent or suffix: n, u,
// m, k, M, G, T, P, E, or Ki to Ei. What is finer than a thousandth rounds up.
func ParseAmount(text string) (Amount, error) {
	q, ok := readQuantity(strings.TrimSpace(text), make([]byte, 0, 32))
	if !ok {
		return Amount{}, fmt.Errorf(`%.70q is not an amount; want a number, or a quantity such as "500m" or "256Gi"`, text)
	}
	milli, ok := q.thousandths()
	if q.negative && (milli > 0 || !ok) {
		return Amount{}, fmt.Errorf("amount %s is negative; want 0 or more", text)
	}
	if !ok {
		return Amount{}, fmt.Errorf("amount %s is over the limit of 8Pi; count in a larger unit", text)
	}
	return Amount{milli}, nil
}

// A quantity is digits × 10^exponent × 1024^binary. It is worked out by hand,
// as math/big is slow, and would be linked into every guest.
type quantity struct {
	digits           []byte // the least significant first
	exponent, binary int
	negative         bool
}

func readQuantity(text string, buffer []byte) (q quantity, ok bool) {
	const maxLength = 64
	unsigned, negative := strings.CutPrefix(text, "-")
	if !negative {
		unsigned = strings.TrimPrefix(text, "+")
	}
	suffix := strings.TrimLeft(unsigned, ".0123456789")
	whole, fraction, _ := strings.Cut(unsigned[:len(unsigned)-len(suffix)], ".")
	if len(text) > maxLength || whole+fraction == "" || strings.Contains(fraction, ".") {
		return q, false
	}
	q = quantity{digits: append(append(buffer, whole...), fraction...), exponent: -len(fraction), negative: negative}
	slices.Reverse(q.digits)
	for i := range q.digits {
		q.digits[i] -= '0'
	}
	if i := slices.Index([]string{"n", "u", "m", "", "k", "M", "G", "T", "P", "E"}, suffix); i >= 0 {
		q.exponent += 3*i - 9
		return q, true
	}
	if q.binary = 1 + slices.Index([]string{"Ki", "Mi", "Gi", "Ti", "Pi", "Ei"}, suffix); q.binary > 0 {
		return q, true
	}
	exponent, err := strconv.Atoi(suffix[1:])
	q.exponent += min(max(exponent, -200), 200) // as good as any beyond, and quick
	return q, err == nil && (suffix[0] == 'e' || suffix[0] == 'E')
}

// thousandths rounds up. It fails past the largest amount.
func (q quantity) thousandths() (milli int64, ok bool) {
	for range q.binary {
		for i, carry := 0, 0; i < len(q.digits) || carry > 0; i++ {
			if i == len(q.digits) {
				q.digits = append(q.digits, 0)
			}
			carry += 1024 * int(q.digits[i])
			q.digits[i], carry = byte(carry%10), carry/10
		}
	}
	shift := q.exponent + 3
	for i := len(q.digits) - 1; i >= -shift; i-- {
		if milli > MaxMilli/10 {
			return 0, false
		}
		if milli *= 10; i >= 0 {
			milli += int64(q.digits[i])
		}
	}
	if finer := q.digits[:min(max(-shift, 0), len(q.digits))]; slices.ContainsFunc(finer, func(d byte) bool { return d > 0 }) {
		milli++
	}
	return milli, milli <= MaxMilli
}
