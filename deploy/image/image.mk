# The tag is the one that the chart and the plain manifests ask for.
IMAGE ?= keelson.io/keelson:$(shell sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)
IMAGE_ARCHES ?= $(shell go env GOARCH)

.PHONY: image
image: ## Build bin/keelson-image.tar, an OCI image (IMAGE=name:tag IMAGE_ARCHES='amd64 arm64' IMAGE_FLAGS=-push)
	for arch in $(IMAGE_ARCHES); do \
		CGO_ENABLED=0 GOOS=linux GOARCH=$$arch GOARM=7 go build -buildvcs=false \
			-ldflags '-s -w -X main.version=$(VERSION)' -o bin/image/keelson-$$arch ./cmd/keelson || exit; \
	done
	go run ./deploy/image/cmd/image -name '$(IMAGE)' -version '$(VERSION)' -roots '$(IMAGE_ROOTS)' -out bin/keelson-image.tar $(IMAGE_FLAGS) \
		$(foreach arch,$(IMAGE_ARCHES),$(arch)=bin/image/keelson-$(arch))
