PLATFORMS ?= linux/amd64 linux/arm64 linux/armv7 darwin/arm64 darwin/amd64

.PHONY: dist
dist: ## Write binaries, packages, man pages and checksums to dist/ (PLATFORMS=linux/amd64 for one)
	@VERSION='$(VERSION)' PLATFORMS='$(PLATFORMS)' BUILD_TAGS='$(BUILD_TAGS)' deploy/package/dist.sh

.PHONY: install
install: build ## Install bin/keelson and its systemd unit on this machine, by sudo (DESTDIR=dir for elsewhere)
	$(if $(or $(DESTDIR),$(filter 0,$(shell id -u))),,sudo) env DESTDIR='$(DESTDIR)' deploy/package/install.sh
