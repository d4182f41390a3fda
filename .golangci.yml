version: "2"

run:
  build-tags: [compat, node]
  timeout: 20m
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [keelson.io/keelson]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gochecknoinits, lll, misspell, revive, unconvert]
  settings:
    lll:
      line-length: 140
    # Imports flow one way: source and apply, then sync, then cmd. In lax mode an
    # import is allowed unless it is denied, and the longer match wins.
    depguard:
      rules:
        source:
          list-mode: lax
          files: ["${base-path}/source/**"]
          allow: [keelson.io/keelson/source, keelson.io/keelson/deploy]
          deny:
            - {pkg: keelson.io/keelson, desc: source/ imports no other folder of ours}
        apply:
          list-mode: lax
          files: ["${base-path}/apply/**"]
          allow: [keelson.io/keelson/apply, keelson.io/keelson/deploy]
          deny:
            - {pkg: keelson.io/keelson, desc: apply/ imports no other folder of ours}
        sync:
          list-mode: lax
          files: ["${base-path}/sync/**"]
          deny:
            - {pkg: keelson.io/keelson/cmd, desc: sync/ imports only source/ and apply/}
        deploy:
          list-mode: lax
          files: ["${base-path}/deploy/**", "!$test"]
          allow: [keelson.io/keelson/deploy]
          deny:
            - {pkg: keelson.io/keelson, desc: "deploy/ imports no other folder of ours, so that all their tests can import it"}
        deploy-is-for-tests:
          list-mode: lax
          files: ["${base-path}/source/**", "${base-path}/apply/**", "${base-path}/sync/**", "!$test"]
          deny:
            - {pkg: keelson.io/keelson/deploy, desc: only tests may import deploy/ here}
        only-crds-in-the-binary:
          list-mode: lax
          files: ["${base-path}/cmd/**", "!${base-path}/cmd/internal/harness/**", "!$test"]
          allow: [keelson.io/keelson/deploy/crds]
          deny:
            - {pkg: keelson.io/keelson/deploy, desc: "outside tests, only deploy/crds may be imported"}
        helm-is-confined:
          list-mode: lax
          files: ["$all", "!${base-path}/source/chart/**", "!${base-path}/apply/release/**"]
          deny:
            - {pkg: helm.sh/helm, desc: only source/chart and apply/release import Helm}
        helm-sequencing-is-ours:
          list-mode: lax
          files: ["$all", "!$test"]
          deny:
            - {pkg: helm.sh/helm/v3/pkg/action, desc: it can't be cancelled and bypasses the one applier}
            - {pkg: helm.sh/helm/v3/pkg/kube, desc: it deletes without asking whose an object is}
