version: "2"
run:
  build-tags: [kubernetes, compat, etcd, llama]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocognit
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        # The library may import only what is listed.
        guests:
          list-mode: strict
          files: ["${base-path}/abi/*.go", "${base-path}/sdk/*.go", "${base-path}/plugins-wasm/**", "!$test"]
          allow:
            - $gostd
            - github.com/berth-scheduler/berth/abi
            - github.com/berth-scheduler/berth/sdk$
            - github.com/berth-scheduler/berth/sdk/parsed
            - github.com/berth-scheduler/berth/sdk/vec
            - github.com/berth-scheduler/berth/plugins-wasm
        vectors-and-values:
          list-mode: strict
          files: ["${base-path}/sdk/vec/*.go", "${base-path}/sdk/parsed/*.go", "${base-path}/internal/kernel/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/berth-scheduler/berth/abi
            - github.com/berth-scheduler/berth/internal/kernel
        table-and-pool:
          list-mode: strict
          files: ["${base-path}/engine/internal/table/*.go", "${base-path}/engine/internal/pool/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/berth-scheduler/berth/abi
            - github.com/berth-scheduler/berth/sdk$
            - github.com/berth-scheduler/berth/engine/internal/buffer
            - github.com/berth-scheduler/berth/engine/internal/splitmix
        cache:
          list-mode: strict
          files: ["${base-path}/engine/internal/cache/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/berth-scheduler/berth/sdk$
            - github.com/berth-scheduler/berth/engine/internal/buffer
            - github.com/berth-scheduler/berth/engine/internal/splitmix
            - github.com/berth-scheduler/berth/engine/internal/table
        engine:
          list-mode: strict
          files: ["${base-path}/engine/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/berth-scheduler/berth/abi
            - github.com/berth-scheduler/berth/sdk$
            - github.com/berth-scheduler/berth/sdk/vec
            - github.com/berth-scheduler/berth/engine/internal
            - github.com/berth-scheduler/berth/internal/kernel
            - github.com/berth-scheduler/berth/internal/diagnostics/spelling
        queue:
          list-mode: strict
          files: ["${base-path}/queue/**", "${base-path}/internal/network/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/berth-scheduler/berth/sdk$
            - github.com/berth-scheduler/berth/engine$
            - github.com/berth-scheduler/berth/queue/internal
            - github.com/berth-scheduler/berth/internal/network
        host:
          list-mode: strict
          files: ["${base-path}/host/**", "${base-path}/internal/diagnostics/**", "!$test"]
          allow:
            - $gostd
            - github.com/berth-scheduler/berth/abi
            - github.com/berth-scheduler/berth/sdk$
            - github.com/berth-scheduler/berth/host/internal
            - github.com/berth-scheduler/berth/internal/kernel
            - github.com/berth-scheduler/berth/internal/diagnostics
            - github.com/hashicorp/go-hclog
            - github.com/tetratelabs/wazero
        root:
          list-mode: strict
          files: ["${base-path}/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/berth-scheduler/berth/abi
            - github.com/berth-scheduler/berth/sdk$
            - github.com/berth-scheduler/berth/engine$
            - github.com/berth-scheduler/berth/host$
            - github.com/berth-scheduler/berth/queue$
            - github.com/berth-scheduler/berth/internal/network
            - github.com/berth-scheduler/berth/plugins-wasm
            - github.com/berth-scheduler/berth/internal/diagnostics
            - github.com/BurntSushi/toml
            - github.com/hashicorp/go-hclog
        # A part of the command may import any library, but only the parts that are listed.
        input-and-guard:
          list-mode: lax
          files: ["${base-path}/internal/input/**", "${base-path}/internal/guard/**", "!$test"]
          deny:
            - &internal
              pkg: github.com/berth-scheduler/berth/internal
              desc: imports run one way, as docs/design.md shows
          allow:
            - github.com/berth-scheduler/berth/internal/input
        state:
          list-mode: lax
          files: ["${base-path}/internal/state/**", "!$test"]
          deny: [*internal]
          allow:
            - github.com/berth-scheduler/berth/internal/input
            - github.com/berth-scheduler/berth/internal/state
        gateway:
          list-mode: lax
          files: ["${base-path}/internal/gateway/**", "!$test"]
          deny: [*internal]
          allow:
            - github.com/berth-scheduler/berth/internal/gateway
            - github.com/berth-scheduler/berth/internal/guard
            - github.com/berth-scheduler/berth/internal/input
        kube:
          list-mode: lax
          files: ["${base-path}/internal/kube/**", "!$test"]
          deny: [*internal]
          allow:
            - github.com/berth-scheduler/berth/internal/gateway/discovery
            - github.com/berth-scheduler/berth/internal/guard
            - github.com/berth-scheduler/berth/internal/input
            - github.com/berth-scheduler/berth/internal/kube
            - github.com/berth-scheduler/berth/internal/network
        simulate:
          list-mode: lax
          files: ["${base-path}/internal/simulate/**", "!$test"]
          deny: [*internal]
          allow:
            - github.com/berth-scheduler/berth/internal/input
            - github.com/berth-scheduler/berth/internal/network
            - github.com/berth-scheduler/berth/internal/simulate
        authoring:
          list-mode: lax
          files: ["${base-path}/internal/authoring/**", "!$test"]
          deny: [*internal]
          allow:
            - github.com/berth-scheduler/berth/internal/authoring
            - github.com/berth-scheduler/berth/internal/diagnostics/spelling
            - github.com/berth-scheduler/berth/internal/input
        registry:
          list-mode: lax
          files: ["${base-path}/internal/registry/**", "!$test"]
          deny: [*internal]
          allow:
            - github.com/berth-scheduler/berth/internal/guard
        daemon:
          list-mode: lax
          files: ["${base-path}/internal/daemon/**", "!$test"]
          deny: [*internal]
          allow:
            - github.com/berth-scheduler/berth/internal/daemon
            - github.com/berth-scheduler/berth/internal/diagnostics/lograte
            - github.com/berth-scheduler/berth/internal/gateway
            - github.com/berth-scheduler/berth/internal/guard
            - github.com/berth-scheduler/berth/internal/input
            - github.com/berth-scheduler/berth/internal/kube
            - github.com/berth-scheduler/berth/internal/registry
            - github.com/berth-scheduler/berth/internal/state
        cli:
          list-mode: lax
          files: ["${base-path}/internal/cli/**", "!$test"]
          deny: [*internal]
          allow:
            - github.com/berth-scheduler/berth/internal/authoring
            - github.com/berth-scheduler/berth/internal/cli
            - github.com/berth-scheduler/berth/internal/guard
            - github.com/berth-scheduler/berth/internal/input
            - github.com/berth-scheduler/berth/internal/simulate
        command:
          list-mode: lax
          files: ["${base-path}/cmd/**", "!$test"]
          deny:
            - pkg: github.com/berth-scheduler/berth/internal/testkit
              desc: it is for tests
    errcheck:
      exclude-functions:
        # These write to a buffer that reports its errors when flushed, or to standard error.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    modernize:
      disable:
        - slicesbackward # an iterator is a call a turn in a guest
    gocognit:
      min-complexity: 30
    testifylint:
      disable:
        - float-compare # scores are meant to be exact
        - require-error # a table reports all of its cases
  exclusions:
    rules:
      - path: _test\.go|internal/testkit/plugintest
        text: stringsbuilder
      - linters: [errcheck]
        source: '^\s*defer .*(Close|RemoveAll|Remove)\('
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/berth-scheduler/berth]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
