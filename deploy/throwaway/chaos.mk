.PHONY: chaos
KILLS ?= 500
HISTORIES ?= 1000
SEED ?= 1
chaos: tools ## Kill the daemon in mid-write, and play random histories (KILLS=500 HISTORIES=1000 SEED=1)
	go test -count=1 -timeout 3h -v -run '^TestChaos$$' ./cmd/keelson/e2e -args -chaos.kills=$(KILLS) -chaos.seed=$(SEED)
	go test -count=1 -timeout 6h -run '^TestNothingIsLostBySlips$$' ./cmd/keelson/e2e -args -loss.histories=$(HISTORIES) -loss.seed=$(SEED)
