.PHONY: compat compat-api
compat: compat-api ## Check this checkout against each commit in deploy/compat/releases.txt

compat-api: ## Check only that the exported Go API is compatible
	@apidiff=$$($(TOOLBOX) apidiff) && deploy/compat/api.sh "$$apidiff"
