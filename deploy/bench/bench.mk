.PHONY: bench
bench: build tools ## Measure Keelson beside helm, kubectl and a bare client (CHARTS=folder BENCHFLAGS='-only real')
	go run ./deploy/bench -keelson bin/keelson -charts '$(CHARTS)' $(BENCHFLAGS)
