version: "2"
run:
  build-tags: [kubernetes, compat]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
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
