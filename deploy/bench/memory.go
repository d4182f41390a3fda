package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/deploy/throwaway"
)

// restTime is how long a daemon is left before it counts as settled.
const restTime = 20 * time.Second

// settle runs a daemon until it has applied that many releases and object files.
func (s *instance) settle(releases, files int) *process {
	s.writeHelmCharts(releases)
	s.writeObjects(files, 10)
	daemon := s.run()
	s.awaitApplied("releases", releases)
	s.awaitApplied("manifests", releases+files)
	s.sleep(restTime)
	return daemon
}

func (s *instance) createSecrets(n int) {
	inParallel(n, func(i int) error {
		return s.send(create("/api/v1/namespaces/"+s.name+"/secrets",
			fmt.Sprintf(`{"metadata": {"name": "s%d"}, "stringData": {"k": %q}}`, i, strings.Repeat("x", 1000))))
	})
}

func benchMemory(b *bench) {
	b.start()
	small := b.newInstance()
	small.smallChart()
	daemon := small.settle(20, 0)
	row("resident, 20 releases", "under 60 MB", daemon.resident() < 60*megabyte, "%s", daemon.describeResident())
	daemon.stop()

	b.newInstance().createSecrets(20_000)
	large := b.newInstance()
	user := must(b.cluster.User("keelson"))
	large.kubeconfig = user.Kubeconfig
	daemon = large.settle(500, 500)
	const work = "500 releases and 5,000 objects, beside 20,000 foreign Secrets"
	row("resident, "+work, "under 150 MB", daemon.resident() < 150*megabyte, "%s", daemon.describeResident())
	peak := float64(daemon.peak.Load())
	row("peak on the way there, children included", "under 250 MB", peak < 250*megabyte, "%.0f MB", peak/megabyte)

	asked := func(from int, counts func(throwaway.Request) bool) int {
		return len(slices.DeleteFunc(must(b.cluster.Requests(user.Name))[from:], func(r throwaway.Request) bool { return !counts(r) }))
	}
	all := func(throwaway.Request) bool { return true }
	const idleTime = time.Minute
	from, cpu, disk := asked(0, all), cpuOf(daemon.pid), daemon.diskWrites()
	b.sleep(idleTime)
	share := 100 * (cpuOf(daemon.pid) - cpu).Seconds() / idleTime.Seconds()
	requests, written := asked(from, func(r throwaway.Request) bool { return r.Verb != "watch" }), daemon.diskWrites()-disk
	row("idle with all of that, for a minute", "only watches; no disk write; under 0.2 % of a core",
		requests == 0 && written == 0 && share < 0.2,
		"%d other requests; %d bytes; %.2f %%", requests, written, share)
	daemon.stop()

	from = asked(0, all)
	daemon = large.run()
	b.sleep(restTime)
	writes, rendered := asked(from, throwaway.Request.IsWrite), daemon.children.Load()
	row("restart of that daemon", "no write; no chart rendered",
		writes == 0 && !rendered, "%d writes; a renderer started: %v", writes, rendered)
}

// checkInterval is how often a daemon lists again all that it watches.
const checkInterval = 10 * time.Minute

// benchCheck measures an idle daemon for long enough to include one periodic check.
func benchCheck(b *bench) {
	b.start()
	s := b.newInstance()
	s.smallChart()
	user := must(b.cluster.User("keelson"))
	s.kubeconfig = user.Kubeconfig
	daemon := s.settle(500, 500)
	daemon.done.Store(true)
	from, cpu := len(must(b.cluster.Requests(user.Name))), cpuOf(daemon.pid)
	b.sleep(checkInterval)
	cpu = cpuOf(daemon.pid) - cpu
	fills, writes := 0, 0
	requests := must(b.cluster.Requests(user.Name))[from:]
	for _, r := range requests {
		if r.Verb == "list" || strings.Contains(r.URI, "sendInitialEvents=true") {
			fills++
		}
		if r.IsWrite() {
			writes++
		}
	}
	share := 100 * cpu.Seconds() / checkInterval.Seconds()
	row("idle with 500 releases and 5,000 objects for ten minutes, with one periodic check", "only reads", fills > 0 && writes == 0,
		"%d requests, of which %d list; %d writes; %s of CPU (%.2f %%); then resident %.0f MB",
		len(requests), fills, writes, once(cpu).seconds(), share, daemon.resident()/megabyte)
}
