package devices

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/parsed"
)

// whole is one device, in the thousandths that all amounts here are in.
const whole = 1000

// maxKinds is the most kinds of device in one request, and the most that the plugin learns a mix for.
const maxKinds = 8

// wants is spec.devices, sorted by kind and without the amounts of 0.
type wants []want

// A want is a share of one device, or a multiple of whole.
type want struct {
	kind   string
	amount int64
	// These are the reasons for a candidate that lacks the room, and for one that has no such device at all.
	tooFull, none string
}

func readWants(v parsed.Value) (ws wants, err error) {
	if v.Kind() != parsed.KindObject {
		return nil, errors.New(`want an object that gives each kind of device an amount, such as {"gpu": 0.5}`)
	}
	amounts := maps.Collect(v.Entries())
	if len(amounts) > maxKinds {
		return nil, fmt.Errorf("there are %d kinds of device; the limit is %d", len(amounts), maxKinds)
	}
	for _, kind := range slices.Sorted(maps.Keys(amounts)) {
		if kind == "" || len(kind) > abi.MaxName {
			return nil, fmt.Errorf("the name of a kind is empty, or has over %d bytes", abi.MaxName)
		}
		if slash := strings.LastIndexByte(kind, '/'); slash > 0 && isNumber(kind[slash+1:]) {
			return nil, fmt.Errorf("%.100q is one device; name its kind, %.100q, and the plugin chooses the device", kind, kind[:slash])
		}
		w, err := newWant(kind, amounts[kind])
		if err != nil {
			return nil, fmt.Errorf("%.100s: %w", kind, err)
		}
		if w.amount > 0 {
			ws = append(ws, w)
		}
	}
	return ws, nil
}

func newWant(kind string, v parsed.Value) (want, error) {
	amount, err := sdk.ReadAmount(v)
	if err != nil {
		return want{}, err
	}
	w := want{kind: kind, amount: amount.Milli(), none: fmt.Sprintf("without numbered devices such as %s/0", kind)}
	switch {
	case w.amount > whole && w.amount%whole != 0:
		return w, fmt.Errorf("%v is neither a share of one device nor a whole number of them; want a number up to 1, or a whole number", amount)
	case w.amount > abi.MaxDemands*whole:
		return w, fmt.Errorf("%v devices are too many for one member; the limit is %d", amount, abi.MaxDemands)
	case w.amount < whole:
		w.tooFull = fmt.Sprintf("without %v free on one %s", amount, kind)
	default:
		w.tooFull = fmt.Sprintf("without %v whole %s free", amount, kind)
	}
	return w, nil
}

func isNumber(text string) bool {
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return text != ""
}

// of returns the amount that is wanted of a kind, which may be 0.
func (ws wants) of(kind string) int64 {
	for _, w := range ws {
		if w.kind == kind {
			return w.amount
		}
	}
	return 0
}

// A selector is spec.selector, which the plugin label-selector enforces. This one only learns from it.
type selector map[string]allowedValues

// allowedValues is sorted. JSON gives it as a list, or as one string.
type allowedValues []string

func readSelector(v parsed.Value) (selector, error) { return parsed.Map(readAllowedValues)(v) }

func readAllowedValues(v parsed.Value) (allowedValues, error) {
	if v.Kind() != parsed.KindList {
		text, err := v.Text()
		return allowedValues{text}, err
	}
	texts, err := parsed.List(parsed.Value.Text)(v)
	slices.Sort(texts)
	return slices.Compact(texts), err
}
