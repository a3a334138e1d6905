package berth

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/BurntSushi/toml"

	"github.com/berth-scheduler/berth/internal/diagnostics/spelling"
	"github.com/berth-scheduler/berth/sdk"
)

// A table reads the keys of one TOML table, with a method for each type of value. Unlike
// decoding into a struct, it continues after an error, matches keys case-sensitively, and
// knows each key's full path for error messages.
type table struct {
	key    string
	values map[string]any // nil if the table is absent
	known  []string
	found  *problems
}

func parseTOML(text string, found *problems) *table {
	t := &table{found: found}
	if line, deep := tooDeep(text); deep {
		found.add(fmt.Sprint("line ", line), fmt.Errorf("tables and lists are nested over %d deep, which is the limit", maxNesting))
		return t
	}
	if _, err := toml.Decode(text, &t.values); err != nil {
		key := ""
		if syntax, ok := errors.AsType[toml.ParseError](err); ok {
			key, err = fmt.Sprint("line ", syntax.Position.Line), errors.New(syntax.Message)
		}
		found.add(key, err)
		t.values = nil
	}
	return t
}

func (t *table) keyOf(name string) string {
	return strings.TrimPrefix(t.key+"."+toml.Key{name}.String(), ".")
}

func (t *table) has(name string) bool {
	_, present := t.values[name]
	return present
}

func (t *table) wrong(name, want string) {
	spelled, err := json.Marshal(t.values[name])
	if err != nil {
		spelled = fmt.Append(nil, t.values[name])
	}
	t.found.add(t.keyOf(name), fmt.Errorf("found %.60s; want %s", spelled, want))
}

// read converts a key's value, and marks the key as known. It returns the zero value if the
// key is absent or its value is wrong. A wrong value is also recorded as an error.
func read[T any](t *table, name, want string, convert func(any) (T, bool)) (result T) {
	t.known = append(t.known, name)
	if value, present := t.values[name]; present {
		if converted, ok := convert(value); ok {
			return converted
		}
		t.wrong(name, want)
	}
	return result
}

func as[T any](value any) (T, bool) {
	typed, ok := value.(T)
	return typed, ok
}

func asNumber(value any) (float64, bool) {
	if whole, ok := value.(int64); ok {
		return float64(whole), true
	}
	return as[float64](value)
}

func (t *table) boolean(name string) bool { return read(t, name, "true or false", as[bool]) }

func (t *table) text(name string) string {
	return read(t, name, "a string that is not empty", func(value any) (string, bool) {
		text, _ := value.(string)
		return text, text != ""
	})
}

func (t *table) number(name string) *float64 {
	return read(t, name, "a number", func(value any) (*float64, bool) {
		number, ok := asNumber(value)
		return &number, ok
	})
}

func (t *table) count(name string) int {
	return read(t, name, "a whole number above 0", func(value any) (int, bool) {
		n, _ := value.(int64)
		return int(n), n > 0
	})
}

func (t *table) whole(name string) int { return int(read(t, name, "a whole number", as[int64])) }

func (t *table) texts(name string) []string {
	return read(t, name, `a list of strings, such as ["a", "b"]`, func(value any) ([]string, bool) {
		list, ok := value.([]any)
		texts := make([]string, len(list))
		for i := 0; ok && i < len(list); i++ {
			texts[i], ok = list[i].(string)
		}
		return texts, ok
	})
}

// entries reads a table whose keys the user chooses, such as a table of labels.
func entries[T any](t *table, readOne func(*table, string) T) map[string]T {
	all := map[string]T{}
	for _, name := range slices.Sorted(maps.Keys(t.values)) {
		all[name] = readOne(t, name)
	}
	return all
}

func (t *table) pair(name string) *[2]float64 {
	return read(t, name, "two numbers, such as [0, 100]", func(value any) (*[2]float64, bool) {
		list, _ := value.([]any)
		if len(list) != 2 {
			return nil, false
		}
		first, ok := asNumber(list[0])
		second, also := asNumber(list[1])
		return &[2]float64{first, second}, ok && also
	})
}

func (t *table) duration(name string) time.Duration {
	return read(t, name, `a duration above 0, such as "250ms" or "10s"`, func(value any) (time.Duration, bool) {
		text, _ := value.(string)
		d, err := time.ParseDuration(text)
		return d, err == nil && d > 0
	})
}

// seconds reads a duration for another system, which counts in whole seconds.
func (t *table) seconds(name string) time.Duration {
	return read(t, name, `whole seconds, such as "15s"`, func(value any) (time.Duration, bool) {
		text, _ := value.(string)
		d, err := time.ParseDuration(text)
		return d, err == nil && d > 0 && d%time.Second == 0
	})
}

// durationOrNone reads a duration that may be "0s". It returns -1 for that.
func (t *table) durationOrNone(name string) time.Duration {
	return read(t, name, `a duration, such as "30s" or "0s"`, func(value any) (time.Duration, bool) {
		text, _ := value.(string)
		d, err := time.ParseDuration(text)
		return cmp.Or(d, -1), err == nil && d >= 0
	})
}

func (t *table) size(name string) int64 {
	return read(t, name, `a size above 0, such as "128MiB"`, func(value any) (int64, bool) {
		bytes, err := sdk.ParseAmount(strings.TrimSuffix(strings.ReplaceAll(fmt.Sprint(value), " ", ""), "B"))
		return bytes.Milli() / 1000, err == nil && bytes.Milli() >= 1000
	})
}

// sizeOrOff reads a size that can be turned off. It returns -1 for false, "off" and 0.
func (t *table) sizeOrOff(name string) int64 {
	if slices.Contains([]string{"false", "off", "0"}, fmt.Sprint(t.values[name])) {
		t.known = append(t.known, name)
		return -1
	}
	return t.size(name)
}

// path reads a file path. It expands a leading "~/", and resolves a relative path against the
// configuration file's folder.
func (t *table) path(name, fallback string) string {
	path := t.text(name)
	if path == "" {
		path = fallback
	}
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		t.found.add(t.keyOf(name), err)
		return filepath.Join(home, rest)
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(t.found.path), path)
}

func (t *table) table(name string) *table { return t.tableLike(name, "{ key = value }") }

func (t *table) tableLike(name, example string) *table {
	return &table{key: t.keyOf(name), values: read(t, name, "a table, such as "+example, as[map[string]any]), found: t.found}
}

func (t *table) tables(name string) (tables []*table) {
	want := fmt.Sprintf(`a list of tables: %s = [{ plugin = "…" }], or [[%s]]`, name, t.keyOf(name))
	for i, values := range read(t, name, want, asTables) {
		tables = append(tables, &table{key: fmt.Sprintf("%s[%d]", t.keyOf(name), i), values: values, found: t.found})
	}
	return tables
}

func asTables(value any) (tables []map[string]any, ok bool) {
	list, inline := value.([]any)
	if !inline {
		return as[[]map[string]any](value)
	}
	for _, element := range list {
		values, ok := element.(map[string]any)
		if !ok {
			return nil, false
		}
		tables = append(tables, values)
	}
	return tables, true
}

// json returns a nested table encoded as a JSON object.
func (t *table) json(name string) []byte {
	inner := t.table(name)
	if inner.values == nil {
		return nil
	}
	if key, found := findNonFinite(inner.key, inner.values); found {
		t.found.add(key, errors.New("found nan or inf; want a finite number"))
		return nil
	}
	data, err := json.Marshal(inner.values)
	t.found.add(inner.key, err)
	return data
}

func findNonFinite(key string, value any) (string, bool) {
	children := map[string]any{}
	switch v := value.(type) {
	case float64:
		return key, math.IsNaN(v) || math.IsInf(v, 0)
	case map[string]any:
		for name, child := range v {
			children[key+"."+toml.Key{name}.String()] = child
		}
	case []any:
		for i, child := range v {
			children[fmt.Sprintf("%s[%d]", key, i)] = child
		}
	}
	for _, key := range slices.Sorted(maps.Keys(children)) {
		if key, found := findNonFinite(key, children[key]); found {
			return key, true
		}
	}
	return "", false
}

// finish reports each key that was never read as unknown. Call it after reading the table.
func (t *table) finish() {
	for _, name := range slices.Sorted(maps.Keys(t.values)) {
		switch {
		case slices.Contains(t.known, name):
		case t.key != "" && slices.Contains([]string{"plugin_dir", "cache_dir", "metrics_ttl", "result_cache"}, name):
			t.found.add(t.keyOf(name), errors.New("unknown key here; move it to the top, above the first table"))
		default:
			t.found.add(t.keyOf(name), fmt.Errorf("unknown key; %s", spelling.Suggest(name, t.known)))
		}
	}
}
