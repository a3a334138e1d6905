package parsed_test

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/sdk/parsed"
)

func randomJSON(t *rapid.T, depth int) string {
	space := func() string { return rapid.SampledFrom([]string{"", " ", "\r\n\t"}).Draw(t, "space") }
	text := func() string {
		quoted, _ := json.Marshal(rapid.String().Draw(t, "text"))
		return string(quoted)
	}
	kind := rapid.IntRange(0, min(2+3*depth, 4)).Draw(t, "kind")
	var parts []string
	for range rapid.IntRange(0, 4*(kind/3)).Draw(t, "parts") {
		if parts = append(parts, randomJSON(t, depth-1)); kind == 4 {
			parts[len(parts)-1] = text() + space() + ":" + parts[len(parts)-1]
		}
	}
	plain := rapid.SampledFrom([]string{"null", "true", "false", "-0", "1E3", `"\ud83d\ude00 \ud800 \/"`, `",:"`}).Draw(t, "plain")
	number := fmt.Sprint(rapid.Float64().Draw(t, "number"))
	return space() + []string{plain, number, text(), "[" + strings.Join(parts, ",") + "]", "{" + strings.Join(parts, ",") + "}"}[kind] + space()
}

// walk also checks that each part's spelling is that of its value.
func walk(t require.TestingT, v parsed.Value) (got any) {
	switch v.Kind() {
	case parsed.KindBool:
		got, _ = v.Bool()
	case parsed.KindNumber:
		got, _ = v.Float()
	case parsed.KindText:
		got, _ = v.Text()
	case parsed.KindList:
		items := []any{}
		for item := range v.Items() {
			items = append(items, walk(t, item))
		}
		got = items
	case parsed.KindObject:
		got, _ = parsed.Map(func(v parsed.Value) (any, error) { return walk(t, v), nil })(v)
	}
	var want any
	require.NoError(t, json.Unmarshal(v.JSON(), &want))
	require.Equal(t, want, got)
	return got
}

func TestAValueIsWhatEncodingJSONMakesOfTheText(t *testing.T) {
	plugintest.Check(t, func(t *rapid.T) {
		text := randomJSON(t, 3)
		v, err := parsed.Parse([]byte(text))
		require.NoError(t, err)
		require.Equal(t, strings.TrimSpace(text), string(v.JSON()))
		walk(t, v)
	})
}

func TestWhatIsNotJSONWithinTheLimitIsRefused(t *testing.T) {
	for _, text := range []string{"", "{", "1 2", "[1,]", strings.Repeat("[", 20_000), `"` + strings.Repeat("a", abi.MaxParsed) + `"`} {
		_, err := parsed.Parse([]byte(text))
		assert.EqualError(t, err, "want JSON of at most 4 MiB")
	}
	dense, err := parsed.Parse([]byte("[" + strings.Repeat("1,", 999) + "1]")) // more than the first buffer holds
	require.NoError(t, err)
	ones, err := parsed.List(parsed.Value.Int)(dense)
	require.NoError(t, err)
	assert.Len(t, ones, 1000)
}

func TestReadingAnObject(t *testing.T) {
	type settings struct {
		name    string
		limit   *int
		weights map[string]float64
		sizes   []int
	}
	read := func(text string) (s settings, message string) {
		s.name = "default"
		v, err := parsed.Parse([]byte(text))
		require.NoError(t, err)
		size := func(v parsed.Value) (n int, err error) {
			err = v.Read(parsed.Key("size", &n, parsed.Value.Count))
			return n, err
		}
		err = v.Read(
			parsed.Key("name", &s.name, parsed.Value.Text), parsed.Key("limit", &s.limit, parsed.Optional(parsed.Value.Int)),
			parsed.Key("weights", &s.weights, parsed.Map(parsed.Value.Float)), parsed.Key("sizes", &s.sizes, parsed.List(size)),
		)
		if err != nil {
			message = parsed.Describe("config", err)
		}
		return s, message
	}
	for text, want := range map[string]settings{
		`null`:                          {name: "default"},
		`{"name": null, "limit": null}`: {name: "default"},
		`{"NAME": "x", "limit": 0}`:     {name: "x", limit: new(0)},
		`{"limit": 9223372036854775807, "weights": {"a": 1, "a": 2}, "sizes": [{"size": 3}, {}]}`: {"default", new(math.MaxInt64), map[string]float64{"a": 2}, []int{3, 0}},
	} {
		got, message := read(text)
		assert.Empty(t, message)
		assert.Equal(t, want, got, text)
	}
	for text, want := range map[string]string{
		`[]`:                        "config: found array; want an object",
		`{"title": 1}`:              `config: unknown key "title"; want name, limit, weights, sizes`,
		`{"name": 1}`:               "config.name: found number; want a string",
		`{"limit": 1.5}`:            "config.limit: found number 1.5; want a whole number",
		`{"weights": {"a": 1e999}}`: "config.weights: found number 1e999; want a number",
		`{"sizes": true}`:           "config.sizes: found bool; want a list",
		`{"sizes": [{"size": -1}]}`: "config.sizes.size: found number -1; want a whole number, 0 or more",
	} {
		_, message := read(text)
		assert.Equal(t, want, message)
	}
}
