version: "2"

run:
  build-tags: [apiserver, e2e, release, kind, vm, conformance, man]

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - errorlint
    - gocognit
    - gocritic
    - gosec
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    gocognit:
      min-complexity: 30
    gosec:
      excludes:
        - G115 # PIDs, ports and exit codes fit their types
        - G304 # users name the files to read
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
    testifylint:
      disable:
        - float-compare # times in a plan are exact
        - go-require
        - require-error
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests and the rig run programs and lay file systems out.
      - path: (^test/|_test\.go$)
        linters: [gosec]
      # A release runs the compiler, and is for everyone to read.
      - path: ^tools/dist/
        linters: [gosec]
        text: G204|G301

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/winddown-dev/winddown]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
