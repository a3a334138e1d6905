VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLUGINS := $(patsubst plugins-wasm/%/wasm,bin/plugins/%.wasm,$(wildcard plugins-wasm/*/wasm))
GOLANGCI_LINT := $(CURDIR)/bin/golangci-lint
# The packages that are compiled into guests.
GUEST_PACKAGES := ./abi/... ./sdk/... ./plugins-wasm/...

# Tests and linters compile as the binary does, so that Go compiles each dependency once and not twice.
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath

.PHONY: build demo demo-inference demo-replicas test race seeds compat e2e-inference e2e-kubernetes e2e-replicas lint lint-bench fuzz bench bench-builds bench-kubernetes bench-replicas bench-release bench-web-view compile-dist dist clean FORCE

build: bin/berth $(PLUGINS)

# Go knows what is out of date, so it is always asked.
bin/berth: FORCE
	go build -ldflags '-X main.version=$(VERSION)' -o $@ ./cmd/berth

bin/plugins/%.wasm: FORCE
	GOOS=wasip1 GOARCH=wasm go build -buildvcs=false -buildmode=c-shared -o $@ ./plugins-wasm/$*/wasm

demo: build
	bin/berth schedule -c examples/cluster/berth.toml --candidates examples/cluster/candidates.jsonl --requests examples/cluster/requests.jsonl --seed 1

demo-inference: build
	go run ./examples/inference

# Tests build guests and the binary themselves, which the test cache cannot see.
test:
	@mkdir -p bin && : >bin/skipped
	BERTH_SKIPPED=$(CURDIR)/bin/skipped go test -count=1 ./...
	@sort -u bin/skipped

race:
	CGO_ENABLED=1 go test -count=1 -race -timeout 30m ./...

# The property tests again, from each of SEEDS seeds that begin at FIRST_SEED.
SEEDS ?= 20
FIRST_SEED ?= 2
seeds:
	scripts/seeds $(FIRST_SEED) $(SEEDS)

# A real control plane. Point KUBERNETES_BIN at your own etcd, kubectl and kube-* to install nothing.
KUBERNETES_BIN ?= $(CURDIR)/bin/kubernetes/bin
KUBERNETES_TEST := PATH="$(KUBERNETES_BIN):$$PATH" go test -tags kubernetes -count=1 -timeout 60m ./e2e

$(KUBERNETES_BIN)/kube-apiserver:
	@command -v micromamba >/dev/null || { echo 'Install micromamba, or set KUBERNETES_BIN to a folder with etcd, kubectl and the kube-* programs.' >&2; exit 1; }
	micromamba create -q -y -p $(CURDIR)/bin/kubernetes -c conda-forge 'kubernetes-server=1.34' 'kubernetes-client=1.34' etcd

e2e-kubernetes: $(KUBERNETES_BIN)/kube-apiserver
	$(KUBERNETES_TEST) -run Kubernetes -parallel 4 -v

bench-kubernetes: $(KUBERNETES_BIN)/kube-apiserver
	$(KUBERNETES_TEST) -run '^$$' -bench Kubernetes -benchtime 1x

# A real etcd. Point ETCD_BIN at a folder with your own to install nothing.
ETCD_BIN ?= $(CURDIR)/bin/etcd/bin
ETCD_TEST := PATH="$(ETCD_BIN):$$PATH" go test -tags etcd -count=1 -timeout 30m

$(ETCD_BIN)/etcd:
	@command -v micromamba >/dev/null || { echo 'Install micromamba, or set ETCD_BIN to a folder with etcd, such as /usr/bin.' >&2; exit 1; }
	micromamba create -q -y -p $(CURDIR)/bin/etcd -c conda-forge etcd

demo-replicas: build $(ETCD_BIN)/etcd
	PATH="$(ETCD_BIN):$$PATH" examples/replicas/run

# The tests spend most of their time waiting for leases, so more run at once than there may be cores.
e2e-replicas: $(ETCD_BIN)/etcd
	$(ETCD_TEST) ./internal/state/etcd
	$(if $(filter -race,$(E2E_FLAGS)),CGO_ENABLED=1) $(ETCD_TEST) $(E2E_FLAGS) ./e2e -run Replicas -parallel 3 -v

BENCH_TIMES ?= 5
bench-replicas: $(ETCD_BIN)/etcd
	$(ETCD_TEST) ./e2e -run '^$$' -bench Replicas -benchtime $(BENCH_TIMES)x

# Real model servers. Point LLAMA_BIN at a folder with your own llama-server to install nothing.
LLAMA_BIN ?= $(CURDIR)/bin/llama/bin

$(LLAMA_BIN)/llama-server:
	@command -v micromamba >/dev/null || { echo 'Install micromamba, or set LLAMA_BIN to a folder with llama-server.' >&2; exit 1; }
	micromamba create -q -y -p $(CURDIR)/bin/llama -c conda-forge 'llama.cpp=*=cpu*'

e2e-inference: $(LLAMA_BIN)/llama-server
	PATH="$(LLAMA_BIN):$$PATH" go test -tags llama -count=1 -timeout 10m ./e2e -run Llama -v

# Today's code against each release in e2e/releases.txt.
compat: $(KUBERNETES_BIN)/kube-apiserver bin/tools/apidiff
	PATH="$(CURDIR)/bin/tools:$(KUBERNETES_BIN):$$PATH" CI=true go test -tags compat,kubernetes -count=1 -timeout 30m ./e2e -run Compat

bench-release:
	go test -tags compat -run '^$$' -bench Compat -benchtime 20x ./e2e

bin/tools/apidiff:
	GOBIN=$(CURDIR)/bin/tools go install golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5

lint: bin/golangci-lint
	go vet -tags kubernetes,compat,etcd,llama ./...
	GOOS=wasip1 GOARCH=wasm go vet $(GUEST_PACKAGES)
	$(GOLANGCI_LINT) run ./...

# The modules of the benchmarks and of test programs have large dependencies, so they are linted apart.
lint-bench: bin/golangci-lint
	for module in $(dir $(wildcard bench/go.mod bench/*/go.mod e2e/testdata/*/go.mod)); do (cd $$module && go mod tidy -diff && go vet ./... && $(GOLANGCI_LINT) run ./...) || exit 1; done

bin/golangci-lint:
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2

FUZZTIME ?= 30s
fuzz:
	go test ./host/internal/meter -run '^$$' -fuzz FuzzRewrite -fuzztime $(FUZZTIME) -fuzzminimizetime 100x

bench: build
	bench/run

# Our own builds against each other, the daemon, and simulate.
bench-builds:
	go test -run '^$$' -bench . -benchmem -cpu 1 ./host ./plugins-wasm ./sdk
	go test -run '^$$' -bench . -benchtime 3s -cpu 1 ./engine
	go test -run '^$$' -bench Backlog -benchtime 2000x ./queue
	go test -run '^$$' -bench MemoryOfWaiting -benchtime 50000x ./queue
	go test -run '^$$' -bench Daemon -benchtime 5x ./e2e
	go test -run '^$$' -bench Shadow -benchtime 20x .
	go test -run '^$$' -bench BadRollout -benchtime 7x ./e2e
	go test -run '^$$' -bench Simulate -benchtime 2x ./e2e

# It needs Chromium, and takes about 8 minutes.
bench-web-view:
	go test -run '^$$' -bench 'WebView(Decisions|Keys)' -benchtime 10x ./e2e
	go test -run '^$$' -bench WebViewProcessorTime -benchtime 1x ./e2e

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# go.mod requires old versions for the sake of embedders. An archive has no embedder, so it
# gets the security fixes of these newer ones, and the code that uses them is tested again.
NETWORK_MODULES := google.golang.org/grpc@v1.85.0 golang.org/x/net@v0.62.0 oras.land/oras-go/v2@v2.7.1
NETWORK_PACKAGES := ./internal/gateway/... ./internal/registry
# scripts/dist builds with these, and says why.
DIST_TAGS := -tags minimal,disable_pgv
WITH_NETWORK_MODULES := GOFLAGS="$$GOFLAGS -modfile=$(CURDIR)/bin/dist.mod"

bin/dist.mod: go.mod go.sum Makefile
	mkdir -p bin && cp go.mod $@ && cp go.sum bin/dist.sum
	$(WITH_NETWORK_MODULES) go get -t $(NETWORK_MODULES) ./cmd/berth $(NETWORK_PACKAGES) || { rm $@; exit 1; }

# The compiling that make dist takes most of its time for, without its tests.
compile-dist: bin/dist.mod
	for platform in $(PLATFORMS); do GOOS=$${platform%/*} GOARCH=$${platform#*/} $(WITH_NETWORK_MODULES) go build $(DIST_TAGS) -o /dev/null ./cmd/berth || exit 1; done

dist: $(PLUGINS) bin/dist.mod
	$(WITH_NETWORK_MODULES) go test $(DIST_TAGS) -count=1 $(NETWORK_PACKAGES)
	$(WITH_NETWORK_MODULES) scripts/dist $(VERSION) dist $(PLATFORMS)

clean:
	rm -rf bin dist
