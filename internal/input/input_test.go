package input_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input"
)

func utf16(t *testing.T, order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
	encoded, err := unicode.UTF16(order, bom).NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

func TestFilesReadAlikeHoweverTheyWereSaved(t *testing.T) {
	const a, b = `{"id": "zürich", "capacity": {"cpu": "500m"}}`, `{"id": "b", "metrics": {"load": 1, "gone": null}, "labels": {"gone": null}}`
	want := []berth.Candidate{{ID: "zürich", Capacity: berth.Resources{"cpu": berth.Milli(500)}}, {ID: "b", Metrics: map[string]float64{"load": 1}, Labels: map[string]string{}}}
	clean := a + "\n" + b + "\n"
	for name, text := range map[string]string{
		"clean":             clean,
		"CRLF":              a + "\r\n" + b + "\r\n",
		"a byte-order mark": "\ufeff" + clean,
		"blank lines":       "\n\n" + a + "\n \t\n" + b + "\n\n",
		"no final newline":  a + "\n" + b,
		"pretty-printed":    strings.ReplaceAll(clean, ", ", ",\n  "),
		"an array":          "\ufeff [\r\n" + a + ",\r\n" + b + "\r\n]\r\n",
		"UTF-16 LE":         utf16(t, unicode.LittleEndian, unicode.UseBOM, clean),
		"UTF-16 BE":         utf16(t, unicode.BigEndian, unicode.UseBOM, clean),
	} {
		got, err := input.Candidates(iotest.OneByteReader(strings.NewReader(text)))
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
	for _, empty := range []string{"", "\n", "[]", "\ufeff"} {
		got, err := input.Candidates(strings.NewReader(empty))
		require.NoError(t, err)
		assert.Empty(t, got)
	}
}

func TestAMistakeIsReportedWithItsLine(t *testing.T) {
	const first = `{"id": "first"}` + "\n\n"
	for text, want := range map[string]string{
		first + `{"id": "first"}`:                                             `:3: the id "first" is already on line 1`,
		first + `{"id": "r", "demands": {}}`:                                  `:3: unknown field "demands"; want one of at, count, demand, duration, estimate, exclude, id, labels,`,
		first + `{"ID": "r"}`:                                                 `:3: unknown field "ID"`,
		first + "{\"id\": \"r\",\n\"demand\": {\"cpu\": -1}}":                 ":4: demand.cpu: amount -1 is negative",
		first + `{"id": "r", "demand": {"memory": "4GB"}}`:                    `:3: demand.memory: "4GB" is not an amount`,
		first + `{"id": "r", "demand": {"cpu": null}}`:                        `:3: demand.cpu: "null" is not an amount`,
		first + `{"id": "r", "count": 0}`:                                     ":3: count is 0; want a whole number from 1 to 100000",
		first + `{"id": "r", "count": 1.5}`:                                   ":3: count is 1.5",
		first + `{"id": "r", "count": "2"}`:                                   ":3: count: found a string; want a number",
		first + `{"id": "r", "count": 1e999}`:                                 ":3: count: the number is too large",
		first + `{"id": 7}`:                                                   ":3: id: found a number; want a string, in quotes",
		first + `{"id": "r", "labels": {"gpu": true}}`:                        ":3: labels.gpu: found true; want a string",
		first + `{"id": "r", "only": "a"}`:                                    ":3: only: found a string; want a list",
		first + `{"id": "r", "ttl": 30}`:                                      `:3: ttl: want a string with a unit, such as "30s"`,
		first + `{"id": "r", "ttl": "30"}`:                                    `:3: ttl: "30" is not a duration`,
		first + `{"id": "r", "ttl": "0s"}`:                                    ":3: ttl is 0",
		first + `{"id": "r", "id": "s"}`:                                      `:3: the key "id" is given twice`,
		first + `{}`:                                                          ":3: id is missing",
		first + `[{"id": "r"}]`:                                               ":3: found a list; want an object",
		first + `{"id": "r"`:                                                  ":3: the JSON ends too early",
		first + `{"id": "r"` + "\n" + first:                                   ":3: the record that starts here breaks on line 4: invalid JSON",
		first + `{"id": "r", "count": NaN}`:                                   ":3: invalid JSON: it has no NaN",
		first + `{'id': 'r'}`:                                                 ":3: invalid JSON",
		first + "{\"id\": \"z\xfcrich\"}":                                     ":3: found bytes that are not UTF-8",
		"[\n" + `{"id": "a"},` + "\n" + `{"id": "a"}]`:                        `:3: the id "a" is already on line 2`,
		`[{"id": "a"}` + "\n":                                                 ":1: the JSON ends too early",
		`[{"id": "a"}]` + "\n\n" + `{"id": "b"}`:                              ":3: more follows the array",
		utf16(t, unicode.LittleEndian, unicode.IgnoreBOM, first):              ":1: found NUL bytes, as in UTF-16 without a byte-order mark",
		first + `{"id": "r", "spec": {"k": ` + strings.Repeat("[", 1_000_000): ":3: lists and objects are nested too deep",
	} {
		_, err := input.File(input.Stdin, strings.NewReader(text), input.Requests)
		assert.ErrorContains(t, err, "standard input"+want)
	}
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return copy(p, strings.Repeat("x", len(p))), nil
}

func TestAnEndlessLineIsRefusedAtTheLimit(t *testing.T) {
	var line endless
	_, err := input.Requests(io.MultiReader(strings.NewReader("\n"+`{"id": "`), &line))
	require.EqualError(t, err, "line 2: the record is over the limit of 16 MiB")
	assert.Less(t, line.read, 2*input.MaxRecordSize)
}

func TestConfigurationSavedAsUTF16(t *testing.T) {
	path := filepath.Join(t.TempDir(), "berth.toml")
	require.NoError(t, os.WriteFile(path, []byte(utf16(t, unicode.LittleEndian, unicode.UseBOM, "metrics_ttl = '1s'\r\n")), 0o600))
	config, err := input.Config(path)
	require.NoError(t, err)
	assert.Equal(t, time.Second, config.MetricsTTL)

	_, err = berth.ReadConfig(path)
	assert.ErrorContains(t, err, "UTF-16")
}

func TestALongFileKeepsItsOrderAndReportsItsFirstMistake(t *testing.T) {
	lines := make([]string, 10_000)
	for i := range lines {
		lines[i] = fmt.Sprintf(`{"id": "%d", "spec": {"n": %[1]d}}`, i)
	}
	requests, err := input.Requests(strings.NewReader(strings.Join(lines, "\n")))
	require.NoError(t, err)
	require.Len(t, requests, len(lines))
	for i, r := range requests {
		require.Equal(t, []string{fmt.Sprint(i), fmt.Sprint(i)}, []string{r.ID, string(r.Spec["n"])})
	}
	for _, c := range []struct {
		line       int
		text, want string
	}{{8100, `{`, "line 8100: "}, {8000, `{"id": 1}`, "line 8000: id: found a number"}, {4200, `{"id": "7"}`, "line 4200: the id \"7\" is already on line 8"}} {
		lines[c.line-1] = c.text
		_, err := input.Requests(strings.NewReader(strings.Join(lines, "\n")))
		assert.ErrorContains(t, err, c.want)
	}
}

func TestKubernetesJSONGetsTheCommandThatConvertsIt(t *testing.T) {
	const kubectl = "{\n    \"apiVersion\": \"v1\",\n    \"items\": ["
	for name, text := range map[string]string{
		"kubectl's list":      kubectl + "]}",
		"in UTF-16":           utf16(t, unicode.LittleEndian, unicode.UseBOM, kubectl+"]}"),
		"over the size limit": kubectl + `"` + strings.Repeat("x", input.MaxRecordSize) + `"]}`,
		"the API's list":      `{"kind":"NodeList","items":[]}`,
		"its items":           `[{"metadata": {"name": "a"}}]`,
	} {
		_, err := input.Candidates(strings.NewReader(text))
		assert.ErrorContains(t, err, "berth trace import --format kubernetes", name)
	}
	_, err := input.Candidates(strings.NewReader(`{"kind": "gpu", "id": "a"}`))
	assert.ErrorContains(t, err, `unknown field "kind"`)
}
