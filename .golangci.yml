version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - dupl
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - sloglint
    - testableexamples
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable:
        - require-error # whether a test can go on after a failure is the author's call
  exclusions:
    presets:
      - std-error-handling # Close, Flush and printing
    rules:
      - path: _test\.go
        linters: [dupl, gocognit]
      - path: _test\.go
        linters: [revive]
        text: context-as-argument # *testing.T goes first
      - path: (example.*_test\.go|examples/)
        linters: [gocritic]
        text: exitAfterDefer

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/timer/timer
