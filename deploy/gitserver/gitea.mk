.PHONY: test-gitea
GITEA ?= gitea
test-gitea: ## Run the git source's transport tests against a real Gitea (GITEA=path/to/gitea)
	KEELSON_TEST_GITEA='$(GITEA)' go test -tags gitea,$(BUILD_TAGS) -count=1 $(TESTFLAGS) -run '^TestGitea$$//gitea' ./source/git
