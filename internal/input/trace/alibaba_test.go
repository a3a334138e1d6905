package trace_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/berth-scheduler/berth/internal/input/trace"
)

const podHeader = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,creation_time,deletion_time,scheduled_time\n"

func TestAlibabasFilesAreConverted(t *testing.T) {
	const pods = podHeader + "shared,500,64,1,460,T4|A10,LS,10,100,30\nwhole,1000,0,8,1000,,BE,20,25,\nplain,2000,1,0,0,,BE,30,,\n"
	const want = `{"id":"shared","demand":{"cpu":"500m","memory":"64Mi","gpu":"460m"},"spec":{"selector":{"gpu_model":["T4","A10"]}},"at":10,"duration":70}
{"id":"whole","demand":{"cpu":"1000m","memory":"0Mi","gpu":"8000m"},"at":20,"duration":5}
{"id":"plain","demand":{"cpu":"2000m","memory":"1Mi"},"at":30}
`
	for _, saved := range []string{pods, "\ufeff" + strings.ReplaceAll(pods, "\n", "\r\n") + ",,,\r\n", strings.ReplaceAll(pods, ",30\n", `,"30.0"`+"\n\n")} {
		got, err := trace.Alibaba(strings.NewReader(saved), "", trace.AlibabaOptions{Times: true})
		require.NoError(t, err)
		assert.Equal(t, strings.Fields(want), strings.Fields(string(got)))
	}
	got, err := trace.Alibaba(strings.NewReader(pods), "", trace.AlibabaOptions{})
	require.NoError(t, err)
	assert.NotContains(t, string(got), `"at"`)

	got, err = trace.Alibaba(strings.NewReader("sn,cpu_milli,memory_mib,gpu,model\na,8000,1024,0,\nb,8000,1024,2,T4\n"), "", trace.AlibabaOptions{})
	require.NoError(t, err)
	assert.Equal(t, []string{
		`{"id":"a","capacity":{"cpu":"8000m","memory":"1024Mi"}}`,
		`{"id":"b","labels":{"gpu_model":"T4"},"capacity":{"cpu":"8000m","memory":"1024Mi","gpu":2}}`,
	}, strings.Fields(string(got)))
}

func TestABadRowIsRefusedByLine(t *testing.T) {
	const good = podHeader + "a,1,1,0,0,,BE,0,1,0\n"
	for text, want := range map[string]string{
		"":                                    "line 1: it is empty",
		podHeader:                             "line 1: it has a header and no rows",
		strings.ReplaceAll(good, ",", "|"):    "split by commas, semicolons or tabs",
		good + "b,\"12,000\",1,0,0,,,0,1,0\n": `line 3: cpu_milli is "12,000"`,
		"name,cpu_milli\na,1\n":               "line 2: the header must have the column memory_mib",
		good + "b,1,1\n":                      "line 3: the row has 3 cells, and the header 10",
		good + "b,x,1,0,0,,BE,0,1,0\n":        `line 3: cpu_milli is "x"`,
		good + "b,NaN,1,0,0,,BE,0,1,0\n":      `line 3: cpu_milli is "NaN"`,
		good + "b,12.000,1,0,0,,,0,1,0\n":     `line 3: cpu_milli is "12.000"`,
		good + "b,1,-1,0,0,,BE,0,1,0\n":       `line 3: memory_mib is "-1"`,
		good + "b,1,1,0,0,,BE,0,1,5\n":        "line 3: deletion_time is before scheduled_time",
		good + "a,1,1,0,0,,BE,0,1,0\n":        `line 3: the name "a" is already on line 2`,
		good + "Total,1,1,0,0,,,0,1,0\n":      "line 3: this is a row of totals",
		good + ",1,1,0,0,,BE,0,1,0\n":         "line 3: id is",
		good + "\"b,1\n":                      "line 3: extraneous or missing",
		good + "\xe9,1,1,0,0,,BE,0,1,0\n":     "line 3: found bytes that are not UTF-8",
	} {
		_, err := trace.Alibaba(strings.NewReader(text), "", trace.AlibabaOptions{Times: true})
		assert.ErrorContains(t, err, want)
	}
}

func TestSemicolonsAndTabsGiveWhatCommasGive(t *testing.T) {
	const commas = podHeader + "a,8000,1024,1,500,V100|T4,LS,0,90.0,10\n,,,,,,,,,\nb,1000,512,0,0,,BE,5,,\n"
	want, err := trace.Alibaba(strings.NewReader(commas), "", trace.AlibabaOptions{Times: true})
	require.NoError(t, err)
	semicolons, tabs := strings.ReplaceAll(commas, ",", ";"), strings.ReplaceAll(commas, ",", "\t")
	unicodeText, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(tabs, "\n", "\r\n"))
	require.NoError(t, err)
	for name, text := range map[string]string{
		"semicolons":            semicolons,
		"decimal commas":        strings.ReplaceAll(semicolons, "90.0", "90,0"),
		"a hint for Excel":      "sep=;\r\n" + semicolons,
		"a blank row on top":    "\ufeff;;;;;;;;;\n" + semicolons,
		"a comma in a cell":     strings.ReplaceAll(semicolons, "LS", "L,S"),
		"a semicolon in a cell": strings.ReplaceAll(commas, "LS", "L;S"),
		"lines that end in CR":  strings.ReplaceAll(semicolons, "\n", "\r"),
		"tabs":                  tabs,
		"Unicode text":          unicodeText,
	} {
		got, err := trace.Alibaba(strings.NewReader(text), "", trace.AlibabaOptions{Times: true})
		require.NoError(t, err, name)
		assert.Equal(t, string(want), string(got), name)
	}
}

func TestAPartMustAgreeWithAlibabasFile(t *testing.T) {
	const nodes, pods = "sn,cpu_milli,memory_mib,gpu,model\na,1,1,0,\n", podHeader + "a,1,1,0,0,,BE,0,1,0\n"
	_, err := trace.Alibaba(strings.NewReader(nodes), trace.Candidates, trace.AlibabaOptions{})
	require.NoError(t, err)
	_, err = trace.Alibaba(strings.NewReader(pods), trace.Requests, trace.AlibabaOptions{})
	require.NoError(t, err)
	_, err = trace.Alibaba(strings.NewReader(nodes), trace.Requests, trace.AlibabaOptions{})
	require.ErrorContains(t, err, "line 1: this is a node list")
	_, err = trace.Alibaba(strings.NewReader(pods), trace.Candidates, trace.AlibabaOptions{})
	require.ErrorContains(t, err, "line 1: this is a pod list")
}

func TestEachGPUCanBeADevice(t *testing.T) {
	convert := func(text string) ([]string, error) {
		got, err := trace.Alibaba(strings.NewReader(text), "", trace.AlibabaOptions{Devices: true})
		return strings.Fields(string(got)), err
	}
	const nodeHeader = "sn,cpu_milli,memory_mib,gpu,model\n"
	got, err := convert(nodeHeader + "a,8000,1024,0,\nb,8000,1024,2,T4\n")
	require.NoError(t, err)
	assert.Equal(t, []string{
		`{"id":"a","capacity":{"cpu":"8000m","memory":"1024Mi"}}`,
		`{"id":"b","labels":{"gpu_model":"T4"},"capacity":{"cpu":"8000m","gpu/0":1,"gpu/1":1,"memory":"1024Mi"}}`,
	}, got)

	got, err = convert(podHeader + "shared,500,64,1,460,T4,LS,10,100,30\nwhole,1000,0,8,1000,,BE,20,25,\nplain,2000,1,0,0,,BE,30,,\n")
	require.NoError(t, err)
	assert.Equal(t, []string{
		`{"id":"shared","demand":{"cpu":"500m","memory":"64Mi"},"spec":{"selector":{"gpu_model":["T4"]},"devices":{"gpu":0.46}}}`,
		`{"id":"whole","demand":{"cpu":"1000m","memory":"0Mi"},"spec":{"devices":{"gpu":8}}}`,
		`{"id":"plain","demand":{"cpu":"2000m","memory":"1Mi"}}`,
	}, got)

	for text, want := range map[string]string{
		podHeader + "a,1,1,2,500,,BE,0,1,0\n":  "line 2: num_gpu is 2 and gpu_milli is 500",
		podHeader + "a,1,1,1,1500,,BE,0,1,0\n": "line 2: num_gpu is 1 and gpu_milli is 1500",
		nodeHeader + "a,1,1,9000000,T4\n":      "line 2: gpu is 9000000; want at most 256 devices",
	} {
		_, err = convert(text)
		assert.ErrorContains(t, err, want)
	}
}
