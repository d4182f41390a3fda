VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PKG ?= ./...
TOOLBOX := go run ./deploy/toolbox/cmd/toolbox
# Without the tag, kustomize's plugin loader keeps the linker from dropping unused code.
BUILD_TAGS := kustomize_disable_go_plugin_support
# With the same flags everywhere, builds, linters and tests share compiled packages, even between clones.
export GOFLAGS := $(shell go env GOFLAGS) -trimpath -tags=$(BUILD_TAGS)
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/keelson

.DEFAULT_GOAL := help
.PHONY: help build demo test lint vulncheck generate tools system-tools cluster

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/keelson
	go build -ldflags '-s -w -X main.version=$(VERSION)' -o bin/keelson ./cmd/keelson

demo: build ## Run Keelson over examples/ on a throwaway cluster, until Ctrl-C
	@go build -o bin/keelson-demo ./deploy/demo
	@exec bin/keelson-demo $(DEMOFLAGS)

# Several packages start a cluster, so only two run at once.
test: system-tools tools ## Run the tests with the race detector (PKG=./source/... TESTFLAGS='-run Name')
	go test -race -p 2 -timeout 30m $(TESTFLAGS) $(PKG)

# The linter caches findings by content, yet with their file's full path, so a
# cache shared by two checkouts looks for nolint comments in the other one.
lint: export GOLANGCI_LINT_CACHE = $(CACHE)/lint/$(firstword $(shell pwd -P | cksum))
lint: ## Run go vet, golangci-lint and, if its database is reachable, govulncheck
	go vet $(PKG)
	lint=$$($(TOOLBOX) golangci-lint) && "$$lint" run $(PKG)
	@$(MAKE) --no-print-directory vulncheck

VULNDB ?= https://vuln.go.dev
vulncheck: ## Run govulncheck alone (VULNDB=off skips it)
	@if [ '$(VULNDB)' = off ]; then \
		echo 'govulncheck did not run: VULNDB is off'; \
	elif curl --silent --fail --max-time 10 --output /dev/null '$(VULNDB)/index/db.json'; then \
		check=$$($(TOOLBOX) govulncheck) && "$$check" -db '$(VULNDB)' $(PKG); \
	else \
		echo 'govulncheck did not run: $(VULNDB) is not reachable'; \
	fi

generate: ## Rewrite docs/reference/commands.md and deploy/manifests from the code and the chart
	go run ./cmd/internal/manual reference docs/reference/commands.md
	helm=$$($(TOOLBOX) helm3) && deploy/manifests/generate.sh "$$helm" deploy/manifests

tools: ## Fetch or build the programs that the tests run
	@$(TOOLBOX) kube-apiserver kubectl helm3 helm4 etcd kwok sops nfpm >/dev/null

test system-tools: export PATH := $(PATH):$(CACHE)/promtool/usr/bin
system-tools: ## Install the Debian packages that the tests need, by sudo, if any is missing
	@deploy/toolbox/system.sh '$(CACHE)/promtool'

-include deploy/*/*.mk examples/*/*.mk

cluster: ## Run a throwaway cluster for tests to share, until Ctrl-C
	@go build -o bin/throwaway ./deploy/throwaway/cmd/throwaway
	@exec bin/throwaway up
