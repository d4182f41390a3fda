.PHONY: test-node
test-node: ## Run the package and real pods in a virtual machine (SCENARIO=Tutorial for one; PACKAGES=bin/guest builds none)
	$(if $(PACKAGES),,VERSION='$(VERSION)' deploy/guest/packages.sh bin/guest)
	debian=$$(deploy/guest/debian.sh) && go test -tags node,$(BUILD_TAGS) -count=1 -timeout 3h -v -run '^TestNode$$/$(SCENARIO)' ./deploy/guest \
		-args -debian="$$debian" -packages='$(abspath $(or $(PACKAGES),bin/guest))'
