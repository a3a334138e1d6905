VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLUGINS := $(patsubst plugins-wasm/%/wasm,bin/plugins/%.wasm,$(wildcard plugins-wasm/*/wasm))
GOLANGCI_LINT := $(CURDIR)/bin/golangci-lint
# The packages that are compiled into guests.
GUEST_PACKAGES := ./abi/... ./sdk/... ./plugins-wasm/...

.PHONY: build demo demo-inference test race lint lint-bench fuzz bench bench-builds dist clean FORCE

build: bin/berth $(PLUGINS)

# Go knows what is out of date, so it is always asked.
bin/berth: FORCE
	CGO_ENABLED=0 go build -trimpath -ldflags '-X main.version=$(VERSION)' -o $@ ./cmd/berth

bin/plugins/%.wasm: FORCE
	GOOS=wasip1 GOARCH=wasm go build -trimpath -buildvcs=false -buildmode=c-shared -o $@ ./plugins-wasm/$*/wasm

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
	go test -count=1 -race -timeout 30m ./...

lint: bin/golangci-lint
	go vet ./...
	GOOS=wasip1 GOARCH=wasm go vet $(GUEST_PACKAGES)
	$(GOLANGCI_LINT) run ./...

# The peers are large, so their modules are linted apart.
lint-bench: bin/golangci-lint
	for module in $(dir $(wildcard bench/go.mod bench/*/go.mod)); do (cd $$module && go mod tidy -diff && go vet ./... && $(GOLANGCI_LINT) run ./...) || exit 1; done

bin/golangci-lint:
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2

FUZZTIME ?= 30s
fuzz:
	go test ./host/internal/meter -run '^$$' -fuzz FuzzRewrite -fuzztime $(FUZZTIME) -fuzzminimizetime 100x

bench: build
	bench/run

# Our own builds against each other, and the daemon.
bench-builds:
	go test -run '^$$' -bench . -benchmem -cpu 1 ./host ./plugins-wasm ./sdk
	go test -run '^$$' -bench Daemon -benchtime 5x ./e2e

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist: $(PLUGINS)
	scripts/dist $(VERSION) dist $(PLATFORMS)

clean:
	rm -rf bin dist
