package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func TestAnArchiveRunsElsewhereAndItsBinaryIsEnough(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	output := shell(t, dir, `
		"$ROOT/scripts/dist" test "$PWD/out" $PLATFORM
		(cd out && shasum -a 256 -c SHA256SUMS)
		tar -xzf out/*.tar.gz && cd berth-test-* && shasum -a 256 -c SHA256SUMS
		bin/berth version
		mkdir ../alone && cp bin/berth ../alone
		PATH= ../alone/berth plugin install --all -o ../unpacked && diff -r bin/plugins ../unpacked
		cd examples/cluster && ../../bin/berth schedule --candidates candidates.jsonl --requests requests.jsonl`,
		"ROOT="+plugintest.Root(), "PLATFORM="+runtime.GOOS+"/"+runtime.GOARCH)
	assert.Contains(t, output, "berth test (ABI version 1")
	assert.Contains(t, output, "5 placed, 1 unschedulable, 0 errors")
	startFromNothing(t, "PATH="+filepath.Join(dir, "alone")) // so there is no Go
}

// Git is told that the module's URL is a local repository, and the other modules
// come from the local cache as far as it has them.
func TestGoInstallAndEmbeddingFromAGitURL(t *testing.T) {
	t.Parallel()
	plugintest.Tool(t, "git")
	proxy, err := exec.Command("go", "env", "GOPROXY").Output()
	require.NoError(t, err)
	dir := t.TempDir()
	output := shell(t, dir, `
		git init -q --bare repository.git
		git="git --git-dir=$PWD/repository.git -C $ROOT --work-tree=. -c user.name=test -c user.email=test@example.com"
		$git add -A && $git commit -qm snapshot && $git tag v0.1.0
		export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$PWD/repository.git.insteadOf" GIT_CONFIG_VALUE_0=https://github.com/berth-scheduler/berth
		export GIT_ALLOW_PROTOCOL=file GOPROXY="file://$(go env GOMODCACHE)/cache/download,$USUAL_PROXY"
		export GOPRIVATE=github.com/berth-scheduler GONOPROXY=github.com/berth-scheduler GOSUMDB=off
		export GOMODCACHE=$PWD/modules GOBIN=$PWD/installed GOFLAGS='-modcacherw -trimpath' CGO_ENABLED=0

		go install github.com/berth-scheduler/berth/cmd/berth@v0.1.0
		installed/berth version
		echo '{"id": "installed", "demand": {"gpu": 1}}' | installed/berth schedule -c "$ROOT/testdata/berth.toml" --candidates "$ROOT/examples/cluster/candidates.jsonl" --requests - --json

		mkdir outside && cd outside && go mod init outside && cp "$ROOT/examples/embed/main.go" .
		go get github.com/berth-scheduler/berth@v0.1.0 && go run .

		mkdir ../pinned && cd ../pinned && go mod init pinned
		echo 'package main; import (_ "google.golang.org/grpc"; _ "k8s.io/client-go/rest")' >imports.go
		go get k8s.io/client-go@v0.33.4 google.golang.org/grpc@v1.72.1 && go mod tidy
		go list -m all >before
		cp "$ROOT/examples/embed/main.go" .
		go get github.com/berth-scheduler/berth@v0.1.0 && go build .
		go version -m pinned
		go list -m all | awk 'NR == FNR { had[$1] = $2; next } $1 in had && had[$1] != $2 { print "raised:", $1 }' before -`,
		"ROOT="+plugintest.Root(), "USUAL_PROXY="+strings.TrimSpace(string(proxy)))
	assert.Contains(t, output, "berth v0.1.0 ")
	assert.Contains(t, output, `{"request":"installed","status":"placed"`)
	assert.Contains(t, output, "report (green) runs on large")
	// The source that go install has fetched is out of reach, and so is the network.
	startFromNothing(t, "PATH="+filepath.Join(dir, "installed")+":"+os.Getenv("PATH"), "GOMODCACHE="+t.TempDir())

	assert.Contains(t, output, "dep\tk8s.io/client-go\tv0.33.4\t")
	assert.Contains(t, output, "dep\tgoogle.golang.org/grpc\tv1.72.1\t")
	var raised []string
	for line := range strings.Lines(output) {
		if module, found := strings.CutPrefix(line, "raised: "); found {
			raised = append(raised, strings.TrimSpace(module))
		}
	}
	assert.Equal(t, []string{"github.com/spf13/pflag", "github.com/stretchr/testify", "golang.org/x/sync", "golang.org/x/sys"}, raised,
		"Only what wazero and bbolt require may be raised in a program that embeds Berth. Lower the others in go.mod.")
}
