package engine

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// Limits on candidates and requests. Package abi limits names and demands.
const (
	MaxEntries     = 1024    // in one map: labels, resources, metrics, sets or keys of a spec
	MaxSetElements = 16_384  // in one set
	MaxCount       = 100_000 // members in one request
	MaxSpecBytes   = 1 << 20 // in all keys of a spec
	MaxSpecDepth   = 64      // lists and objects within each other, in a key of a spec
	MaxListedIDs   = 1 << 20 // in only, or in exclude
)

func checkID(id string) error {
	if id == "" {
		return failure(ErrInvalid, "id is missing")
	}
	if err := checkText(id); err != nil {
		return failure(ErrInvalid, "id %v", err)
	}
	return nil
}

func checkText(text string) error {
	if len(text) > abi.MaxName {
		return fmt.Errorf("has %d bytes; the limit is %d", len(text), abi.MaxName)
	}
	if !utf8.ValidString(text) {
		return errors.New("is not valid UTF-8")
	}
	return nil
}

func checkName(name string) error {
	if name == "" {
		return errors.New("is empty")
	}
	return checkText(name)
}

func checkAmount(a sdk.Amount) error {
	if !a.Valid() {
		return errors.New("is out of range; want an amount from 0 to 8Pi")
	}
	return nil
}

func checkSet(elements []string) error {
	if len(elements) > MaxSetElements {
		return fmt.Errorf("has %d elements; the limit is %d", len(elements), MaxSetElements)
	}
	for _, element := range elements {
		if err := checkText(element); err != nil {
			return fmt.Errorf("has an element that %w", err)
		}
	}
	return nil
}

// checkMap reports the fault with the first key, so that a message never
// depends on the order of a map.
func checkMap[V any](field string, entries map[string]V, limit int, checkValue func(V) error) error {
	if len(entries) == 0 {
		return nil
	}
	if len(entries) > limit {
		return failure(ErrInvalid, "%s has %d entries; the limit is %d", field, len(entries), limit)
	}
	var first error
	var firstKey string
	for key, value := range entries {
		if first != nil && key > firstKey {
			continue
		}
		if err := checkName(key); err != nil {
			first, firstKey = failure(ErrInvalid, "%s has a key that %v", field, err), key
		} else if checkValue != nil {
			if err := checkValue(value); err != nil {
				first, firstKey = failure(ErrInvalid, "%s[%q] %v", field, key, err), key
			}
		}
	}
	return first
}
