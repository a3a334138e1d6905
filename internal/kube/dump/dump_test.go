package dump_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/kube/dump"
)

// list returns a List as kubectl prints it, with sorted keys and indented, of items written in YAML.
func list(t *testing.T, items ...string) string {
	t.Helper()
	compact, err := yaml.YAMLToJSON([]byte("{apiVersion: v1, kind: List, items: [" + strings.Join(items, ",") + "]}"))
	require.NoError(t, err)
	indented, err := json.MarshalIndent(json.RawMessage(compact), "", "    ")
	require.NoError(t, err)
	return string(indented) + "\n"
}

func node(name string) string {
	return `{kind: Node, metadata: {name: ` + name + `}, status: {allocatable: {cpu: "8", pods: "110"}}}`
}

// pod is in the namespace ns. Its metadata and its spec get more fields from the arguments.
func pod(name, cpu, metadata, spec, phase string) string {
	return fmt.Sprintf(`{kind: Pod, metadata: {namespace: ns, name: %s, %s}, spec: {containers: [{resources: {requests: {cpu: %q}}}], %s}, status: {phase: %s}}`, name, metadata, cpu, spec, phase)
}

// member is a gated pod of the group g.
func member(name, cpu, owner, labels, annotations, spec string) string {
	return pod(name, cpu, fmt.Sprintf(`ownerReferences: [{uid: %s, controller: true}], labels: {berth.io/group: g, %s}, annotations: {berth.io/group-size: "3", %s}`, owner, labels, annotations),
		"schedulingGates: [{name: berth.io/gang}], "+spec, "Pending")
}

func assertJSON[T berth.Candidate | berth.Request](t *testing.T, wantYAML string, got []T) {
	t.Helper()
	want, err := yaml.YAMLToJSON([]byte(wantYAML))
	require.NoError(t, err)
	encoded, err := json.Marshal(got)
	require.NoError(t, err)
	assert.JSONEq(t, string(want), string(encoded))
}

func TestAClusterReadsAlikeInEveryForm(t *testing.T) {
	const (
		n = `"metadata": {"name": "a", "labels": {"site": "zürich"}}, "status": {"allocatable": {"pods": "9"}, "addedLater": 1}}`
		p = `"metadata": {"name": "p"}, "spec": {"nodeName": "a", "containers": [{"resources": {"requests": {"cpu": "1"}}}]}}`

		bareNode, barePod   = "{" + n, "{" + p
		wholeNode, wholePod = `{"apiVersion": "v1", "kind": "Node", ` + n, `{"apiVersion": "v1", "kind": "Pod", ` + p
	)
	kubectl := list(t, wholeNode, wholePod)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(kubectl, "\n", "\r\n"))
	require.NoError(t, err)
	for name, text := range map[string]string{
		"kubectl's list":           kubectl,
		"a byte-order mark":        "\ufeff" + kubectl,
		"PowerShell's UTF-16":      utf16,
		"pods first, appended":     list(t, wholePod) + list(t) + list(t, wholeNode),
		"the API's lists":          `{"kind": "NodeList", "items": [` + bareNode + `]}{"kind": "PodList", "items": [` + barePod + `]}`,
		"the API's lists, sorted":  `{"items": [` + bareNode + `], "kind": "NodeList"}{"items": [` + barePod + `], "kind": "PodList"}`,
		"an array":                 "[" + wholeNode + "," + wholePod + "]",
		"an array without kinds":   "[" + bareNode + "," + barePod + "]",
		"single objects, appended": wholeNode + "\n" + wholePod,
	} {
		t.Run(name, func(t *testing.T) {
			got, notes, err := dump.Candidates(iotest.OneByteReader(strings.NewReader(text)))
			require.NoError(t, err)
			assert.Empty(t, notes)
			assertJSON(t, `[{id: a, labels: {site: zürich}, capacity: {pods: 9}, used: {cpu: 1, pods: 1}}]`, got)
		})
	}
}

func TestCandidates(t *testing.T) {
	const deleted = `deletionTimestamp: "2026-01-01T00:00:00Z"`
	for name, c := range map[string]struct {
		items []string
		want  string
		notes []string
	}{
		"a bound pod takes room until it has ended, whatever its annotations": {
			items: []string{
				node("b"), node("a"),
				pod("runs", "1", "annotations: {berth.io/spec: oops}", "nodeName: a", "Running"), pod("starts", "250m", "", "nodeName: a", "Pending"), pod("stops", "2", deleted, "nodeName: a", "Running"),
				pod("done", "4", "", "nodeName: a", "Succeeded"), pod("failed", "4", "", "nodeName: b", "Failed"), pod("waits", "4", "", "", "Pending"), pod("stray", "4", "", "nodeName: gone", "Running"),
			},
			want:  `[{id: a, capacity: {cpu: 8, pods: 110}, used: {cpu: 3.25, pods: 3}}, {id: b, capacity: {cpu: 8, pods: 110}}]`,
			notes: []string{"left out 1 of 7 pods: their nodes are not in the file"},
		},
		"a node that is not ready is cordoned": {
			items: []string{
				`{kind: Node, metadata: {name: a}, status: {conditions: [{type: Ready, status: Unknown}]}}`,
				`{kind: Node, metadata: {name: b}, spec: {unschedulable: true, taints: [{key: k, effect: NoSchedule}]}}`,
				`{kind: Node, metadata: {name: c}, status: {conditions: [{type: Ready, status: "True"}]}}`,
			},
			want: `[{id: a, cordoned: true}, {id: b, cordoned: true, sets: {taints: ["k:NoSchedule"]}}, {id: c}]`,
			notes: []string{
				"the file has no pods, so every node is empty; " + dump.Command + " prints both",
				"warning: the node c has no status.allocatable.pods, so no imported pod fits on it",
			},
		},
		"other kinds are skipped, and a repeated object counts once": {
			items: []string{
				node("a"), `{kind: Service, metadata: {name: s}}`, `{apiVersion: example.com/v1, kind: Node, metadata: {name: a}, status: fine}`,
				pod("p", "1", "", "nodeName: a", "Running"), pod("p", "2", "", "nodeName: a", "Running"),
			},
			want:  `[{id: a, capacity: {cpu: 8, pods: 110}, used: {cpu: 2, pods: 1}}]`,
			notes: []string{"skipped what is neither a node nor a pod: 1 Node.example.com, 1 Service", "warning: the file repeats nodes or pods (repeats: 1); the last of each counts"},
		},
		"a faulty metric is left out, and a sum stops at the largest amount": {
			items: []string{
				`{kind: Node, metadata: {name: a, annotations: {berth.io/metric.price: "2", berth.io/metric.heat: hot}}, status: {allocatable: {pods: "9"}}}`,
				pod("p", "7Pi", "", "nodeName: a", "Running"), pod("q", "7Pi", "", "nodeName: a", "Running"),
			},
			want:  `[{id: a, capacity: {pods: 9}, used: {cpu: 9007199254740992, pods: 2}, metrics: {price: 2}}]`,
			notes: []string{`warning: left out a metric of the node a: the annotation berth.io/metric.heat is "hot"; want a number`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, notes, err := dump.Candidates(strings.NewReader(list(t, c.items...)))
			require.NoError(t, err)
			assertJSON(t, c.want, got)
			assert.Equal(t, c.notes, notes)
		})
	}
}

func TestRequests(t *testing.T) {
	const (
		plain   = `labels: {berth.io/namespace: ns}, demand: {cpu: 1, pods: 1}`
		grouped = `labels: {berth.io/namespace: ns, berth.io/group: g}`
		one     = `demand: {cpu: 1, pods: 1}`
		rack    = `berth.io/topology: '{"mode": "required", "level": "rack"}'`
		pin     = `{matchFields: [{key: metadata.name, operator: In, values: [a]}]}`
	)
	at := func(second int) string { return fmt.Sprintf(`creationTimestamp: "2026-01-01T00:00:%02dZ"`, second) }
	terms := func(terms string) string {
		return `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [` + terms + `]}}}`
	}
	alike := func(name, owner string) string { return member(name, "1", owner, "", "", "") }
	for name, c := range map[string]struct {
		items []string
		want  string
		notes []string // how each begins
	}{
		"live and unbound pods, oldest first": {
			items: []string{
				pod("w-10", "1", at(2), "", "Pending"), pod("w-2", "1", at(2), "priority: 7", "Pending"), pod("z-old", "1", at(1), "", "Pending"),
				pod("bound", "1", "", "nodeName: a", "Pending"), pod("failed", "1", "", "", "Failed"), pod("deleted", "1", `deletionTimestamp: "2026-01-01T00:00:00Z"`, "", "Pending"),
			},
			want: `[{id: ns/z-old, ` + plain + `}, {id: ns/w-2, priority: 7, ` + plain + `}, {id: ns/w-10, ` + plain + `}]`,
		},
		"a pod may name its profile and its queue": {
			items: []string{pod("p", "1", "labels: {berth.io/queue: team}, annotations: {berth.io/profile: pack}", "", "Pending")},
			want:  `[{id: ns/p, profile: pack, queue: team, labels: {berth.io/namespace: ns, berth.io/queue: team}, ` + one + `}]`,
		},
		"a pod is pinned if every term names nodes": {
			items: []string{pod("p", "1", "", terms(pin), "Pending"), pod("q", "1", "", terms(pin+", {matchExpressions: [{key: k, operator: Exists}]}"), "Pending")},
			want:  `[{id: ns/p, only: [a], ` + plain + `}, {id: ns/q, ` + plain + `}]`,
		},
		"no pod waits": {items: []string{pod("p", "1", "", "nodeName: a", "Running")}, want: `null`, notes: []string{"no pod is waiting"}},
		"a gang is one request, with the labels that its pods share": {
			items: []string{member("a", "1", "job", "index: x", rack, ""), member("b", "1", "job", "index: z", rack, ""), member("c", "1", "job", "", rack, "")},
			want:  `[{id: ns/g, count: 3, spec: {topology: {mode: required, level: rack}}, ` + grouped + `, ` + one + `}]`,
		},
		"roles may differ in demand and spec": {
			items: []string{
				member("a", "1", "job", "berth.io/role: leader", rack, ""),
				member("b", "4", "job", "berth.io/role: worker", rack, "nodeSelector: {gpu: big}"), member("c", "4", "job", "berth.io/role: worker", rack, "nodeSelector: {gpu: big}"),
			},
			want: `[{id: ns/g, ` + grouped + `, spec: {topology: {mode: required, level: rack}}, roles: [
				{name: leader, count: 1, labels: {berth.io/role: leader}, ` + one + `},
				{name: worker, count: 2, labels: {berth.io/role: worker}, demand: {cpu: 4, pods: 1}, spec: {selector: {gpu: big}}}]}]`,
		},
		"each owner has its own request": {
			items: []string{alike("a", "job"), alike("b", "other"), alike("c", "job")},
			want:  `[{id: ns/g/a, count: 2, ` + grouped + `, ` + one + `}, {id: ns/g/b, count: 1, ` + grouped + `, ` + one + `}]`,
		},
		"pods that are not alike are split": {
			items: []string{alike("a", "job"), member("b", "2", "job", "", "", ""), alike("c", "job")},
			want:  `[{id: ns/g/a, count: 2, ` + grouped + `, ` + one + `}, {id: ns/g/b, count: 1, ` + grouped + `, demand: {cpu: 2, pods: 1}}]`,
			notes: []string{"warning: split the group ns/g into several requests: the pods a and b differ in their resource requests"},
		},
		"a gang doesn't take the id of a pod, and may be incomplete": {
			items: []string{alike("a", "job"), pod("g", "1", "", "", "Pending"), pod("runs", "1", "labels: {berth.io/group: g}", "nodeName: a", "Running")},
			want:  `[{id: ns/g/a, count: 1, ` + grouped + `, ` + one + `}, {id: ns/g, ` + plain + `}]`,
			notes: []string{"warning: the group ns/g has 2 of its 3 pods"},
		},
		"a faulty pod harms no other": {
			items: []string{member("a", "1", "job", "", "berth.io/spec: oops", ""), alike("b", "job"), alike("c", "job"), pod("d", "1", "annotations: {berth.io/profil: x}", "", "Pending"), pod("e", "1", "", "", "Pending")},
			want:  `[{id: ns/g, count: 2, ` + grouped + `, ` + one + `}, {id: ns/e, ` + plain + `}]`,
			notes: []string{"warning: left out the pod ns/a: the annotation berth.io/spec", "warning: left out the pod ns/d: the annotation berth.io/profil"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, notes, err := dump.Requests(strings.NewReader(list(t, c.items...)))
			require.NoError(t, err)
			assertJSON(t, c.want, got)
			require.Len(t, notes, len(c.notes))
			for i, want := range c.notes {
				assert.Contains(t, notes[i], want)
			}
		})
	}
}

func TestAMistakeSaysWhereAndWhatToDo(t *testing.T) {
	const notJSON = "this is not JSON, but perhaps YAML, a table or a compressed file; use -o json"
	for text, want := range map[string]string{
		" \n":                                   "line 1: it is empty",
		"apiVersion: v1\nitems: []\n":           "line 1: " + notJSON,
		"---\nkind: Node\n":                     "line 1: " + notJSON,
		"NAME   STATUS\nworker-1   Ready\n":     "line 1: " + notJSON,
		"node/worker-1\n":                       "line 1: " + notJSON,
		"[]\n\nNAME   STATUS\n":                 "line 3: " + notJSON,
		`{"id": "a", "capacity": {}}`:           "line 1: this object has no metadata.name",
		`["worker-1"]`:                          "line 1: this is not a Kubernetes object: found a string; want an object",
		"{\x00\n\x00":                           "line 1: found NUL bytes",
		"{\"items\": [\n{\"kind\":\n":           "line 2: the JSON ends too early, so the file was cut short",
		list(t, pod("p", "1", "", "", "Ready")): "line 1: it has no nodes",
		list(t, `{kind: Node, metadata: {name: a}, status: {allocatable: {cpu: many}}}`): "line 4: the node a: status.allocatable.cpu: quantities must match",
	} {
		_, _, err := dump.Candidates(strings.NewReader(text))
		assert.ErrorContains(t, err, want, text)
	}
	_, _, err := dump.Requests(strings.NewReader(list(t, node("a"))))
	assert.ErrorContains(t, err, "it has no pods")

	broken := errors.New("the disk is broken")
	_, _, err = dump.Candidates(io.MultiReader(strings.NewReader(list(t, node("a"))), iotest.ErrReader(broken)))
	assert.ErrorIs(t, err, broken)
}

func TestAFileCutAnywhereGivesNoResult(t *testing.T) {
	whole := strings.TrimSpace(list(t, node("a"), pod("p", "1", "", "nodeName: a, priority: 10", "Running")))
	for length := 1; length < len(whole); length++ {
		got, _, err := dump.Candidates(strings.NewReader(whole[:length]))
		require.ErrorContains(t, err, "cut short", whole[:length])
		require.Empty(t, got)
	}
}

func TestOnePageOfAListGetsAWarning(t *testing.T) {
	_, notes, err := dump.Candidates(strings.NewReader(`{"kind": "NodeList", "metadata": {"continue": "abc"}, "items": [{"metadata": {"name": "a"}}]}`))
	require.NoError(t, err)
	assert.Contains(t, notes, "warning: the list on line 1 is one page of a longer one; "+dump.Command+" prints all")
}

func TestAListMayBeLargerThanARecord(t *testing.T) {
	const nodes = 20
	padding := strings.Repeat("x", input.MaxRecordSize/(nodes-1))
	pieces := []io.Reader{strings.NewReader(`{"items": [{"kind": "Service"}`)}
	for i := range nodes {
		pieces = append(pieces, strings.NewReader(fmt.Sprintf(`, {"kind": "Node", "metadata": {"name": "n%d"}, "padding": "%s"}`, i, padding)))
	}
	got, _, err := dump.Candidates(io.MultiReader(append(pieces, strings.NewReader("]}"))...))
	require.NoError(t, err)
	assert.Len(t, got, nodes)
}
