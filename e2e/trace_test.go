package e2e_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTraceImportPrintsOnePartAndKeepsNotesOutOfIt(t *testing.T) {
	const log = "; MaxProcs: 4\n1 0 0 30 2 -1 -1 2 60 -1 1 -1 -1 -1 -1 -1 -1 -1\n2 5 0 0 2 -1 -1 2 60 -1 5 -1 -1 -1 -1 -1 -1 -1\n"
	imported := func(flags string) result { return run(t, log, strings.Fields("trace import - "+flags)...) }
	assert.Equal(t, result{stdout: `{"id":"pool","capacity":{"cpu":4}}` + "\n"}, imported("--format swf --part candidates"))
	assert.Equal(t, result{
		stdout: `{"id":"1","demand":{"cpu":2},"estimate":"1m0s","at":0,"duration":30}` + "\n",
		stderr: "berth: left out 1 of 2 jobs: 1 without a run time\n",
	}, imported("--format swf --part requests"))
	assert.Contains(t, imported("--format swf --part requests --times").stderr, "--times has no effect")

	for flags, want := range map[string]string{
		"--part requests":                     "want --format alibaba-gpu-2023, --format swf or --format kubernetes",
		"--format swf":                        "choose one with --part candidates or --part requests",
		"--format swf --part jobs":            `--part is "jobs"; want candidates or requests`,
		"--format swf --part requests second": "want one file, and got 2",
	} {
		r := imported(flags)
		assert.Equal(t, result{stderr: r.stderr, status: 2}, r)
		assert.Contains(t, r.stderr, want)
	}
}

// savedCluster has a node that a pod fills, a node that is not ready, and a free one. Two pods wait, and one of them is faulty.
const savedCluster = `{"apiVersion": "v1", "items": [
{"kind": "Node", "metadata": {"name": "full"}, "status": {"allocatable": {"cpu": "8", "pods": "110"}}},
{"kind": "Node", "metadata": {"name": "down"}, "status": {"allocatable": {"cpu": "8", "pods": "110"}, "conditions": [{"type": "Ready", "status": "False"}]}},
{"kind": "Node", "metadata": {"name": "free"}, "status": {"allocatable": {"cpu": "2", "pods": "110"}}},
{"kind": "Pod", "metadata": {"namespace": "shop", "name": "db"}, "spec": {"nodeName": "full", "containers": [{"resources": {"requests": {"cpu": "7"}}}]}},
{"kind": "Pod", "metadata": {"namespace": "shop", "name": "typo", "annotations": {"berth.io/spec": "{"}}},
{"kind": "Pod", "metadata": {"namespace": "shop", "name": "web"}, "spec": {"priority": 5, "containers": [{"resources": {"requests": {"cpu": "2"}}}]}}
], "kind": "List"}`

func TestAPolicyIsTriedOnWhatKubectlPrinted(t *testing.T) {
	dir := t.TempDir()
	saved := write(t, dir, "cluster.json", []byte(savedCluster))
	nodes := run(t, "", "trace", "import", "--format", "kubernetes", "--part", "candidates", saved)
	require.Equal(t, result{stdout: nodes.stdout}, nodes)
	pods := run(t, savedCluster, "trace", "import", "--format", "kubernetes", "--part", "requests", "-")
	require.Zero(t, pods.status, pods.stderr)
	assert.Contains(t, pods.stderr, "berth: warning: left out the pod shop/typo: ")

	config := write(t, dir, "berth.toml", []byte("[profiles.mine]\n"))
	try := func(command, candidates, requests string, more ...string) result {
		return run(t, "", append([]string{command, "-c", config, "--profile", "mine", "--candidates", candidates, "--requests", requests}, more...)...)
	}
	candidates, requests := write(t, dir, "nodes.jsonl", []byte(nodes.stdout)), write(t, dir, "pods.jsonl", []byte(pods.stdout))
	decisions := try("schedule", candidates, requests, "--json").decisions(t)
	require.Len(t, decisions, 1)
	require.Len(t, decisions[0].Placements, 1)
	assert.Equal(t, "free", decisions[0].Placements[0].Candidate)
	simulated := try("simulate", candidates, requests)
	assert.Zero(t, simulated.status, simulated.stderr)

	for _, command := range []string{"schedule", "simulate"} {
		for _, r := range []result{try(command, saved, requests), try(command, candidates, saved)} {
			assert.Equal(t, result{stderr: r.stderr, status: 2}, r)
			assert.Contains(t, r.stderr, "cluster.json:1: this is Kubernetes' JSON; convert it first, with berth trace import --format kubernetes")
		}
	}
}

func TestTraceImportPrintsNothingOfAClusterAfterAMistake(t *testing.T) {
	for _, c := range []struct{ stdin, flags, want string }{
		{savedCluster[:len(savedCluster)-30], "--part candidates", "standard input:7: the JSON ends too early"},
		{"apiVersion: v1\n", "--part candidates", "use -o json"},
		{savedCluster, "", "choose the nodes with --part candidates"},
		{savedCluster, "--part requests --times", "leave out --times"},
		{savedCluster, "--part candidates --devices", "leave out --devices"},
	} {
		r := run(t, c.stdin, strings.Fields("trace import --format kubernetes - "+c.flags)...)
		assert.Equal(t, result{stderr: r.stderr, status: 2}, r)
		assert.Contains(t, r.stderr, c.want)
	}
}
