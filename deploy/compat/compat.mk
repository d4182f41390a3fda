.PHONY: compat compat-api compat-upgrade
compat: compat-api compat-upgrade ## Check this checkout against each commit in deploy/compat/releases.txt

compat-api: ## Check only that the exported Go API is compatible
	@apidiff=$$($(TOOLBOX) apidiff) && deploy/compat/api.sh "$$apidiff"
	go test -tags compat,$(BUILD_TAGS) -count=1 ./deploy/compat

compat-upgrade: build ## Check only that bin/keelson takes over from a released binary, and works beside one
	@export KEELSON_TEST_FIRST_BINARY=$$(deploy/compat/release.sh binary "$$(head -1 deploy/compat/releases.txt)"); \
	for commit in $$(cat deploy/compat/releases.txt); do \
		released=$$(deploy/compat/release.sh binary "$$commit") && \
		KEELSON_TEST_RELEASED_BINARY="$$released" KEELSON_TEST_BINARY=bin/keelson \
			go test -tags compat,$(BUILD_TAGS) -count=1 -run '^TestCompat' ./cmd/keelson/e2e || exit; \
	done
