.PHONY: difference
SEQUENCES ?= 2000
SEED ?= 1
difference: tools ## Compare random edits by Keelson with kubectl's and Helm's (SEQUENCES=2000 SEED=1)
	KEELSON_TEST_PATIENCE=30m go test -count=1 -timeout 3h -v -run '^TestDifference$$' ./cmd/keelson/e2e \
		-args -difference.sequences=$(SEQUENCES) -difference.seed=$(SEED)
