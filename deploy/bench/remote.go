package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"time"

	"keelson.io/keelson/deploy/toolbox"
)

// serveRepo serves the small chart, listed last in an index of that size.
func (b *bench) serveRepo(megabytes int) (url string) {
	folder := filepath.Dir(b.newInstance().smallChart())
	var index strings.Builder
	index.WriteString("apiVersion: v1\nentries:\n")
	entry := func(name string, patch int) {
		fmt.Fprintf(&index, "  - apiVersion: v2\n    created: \"2026-01-01T00:00:00Z\"\n    description: %s\n    home: https://example.test/%s\n"+
			"    keywords:\n    - one\n    - two\n    name: %[2]s\n    urls:\n    - %[2]s-1.0.%d.tgz\n    version: 1.0.%[3]d\n",
			strings.Repeat("A chart. ", 40), name, patch)
	}
	for chart := 0; index.Len() < megabytes*megabyte; chart++ {
		fmt.Fprintf(&index, "  chart%d:\n", chart)
		for patch := range 100 {
			entry(fmt.Sprint("chart", chart), patch)
		}
	}
	index.WriteString("  small:\n")
	entry("small", 0)
	write(filepath.Join(folder, "index.yaml"), index.String())
	repo := httptest.NewServer(http.FileServer(http.Dir(folder)))
	b.cleanup = append(b.cleanup, repo.Close)
	return repo.URL
}

func (s *instance) writeRepoChart(repo string) {
	write(s.path("manifests", "app.yaml"),
		fmt.Sprintf("apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: app, namespace: %s}\nspec: {repo: %q, chart: small}\n",
			s.name, repo))
}

func benchIndex(b *bench) {
	b.start()
	repo := b.serveRepo(25)
	var ours, theirs, ourPeak, theirPeak series
	for range b.rounds {
		s, other := b.newInstance(), b.newInstance()
		s.writeRepoChart(repo)
		x, y := s.sync(), other.exec(b.tool(toolbox.Helm3), "install", "app", "small", "--repo", repo)
		sameEndState(s, other)
		ours.add(x.took)
		theirs.add(y.took)
		ourPeak, theirPeak = append(ourPeak, x.peak), append(theirPeak, y.peak)
	}
	const work = "a chart from a repo with a 25 MB index"
	share := ourPeak.over(theirPeak)
	row(work, "a quarter of `helm`'s peak memory", share.median() <= 0.25, "%s: %.0f MB against %.0f MB",
		share.times(), ourPeak.median()/megabyte, theirPeak.median()/megabyte)
	fasterRow(work, "`helm install`", 1, ours, theirs)
}

// commits is what one-file commits cost a daemon.
type commits struct {
	// first is the CPU time of applying all files, and cpu that of each commit.
	first, cpu series
	writes     int
	resident   float64
}

func (s *instance) commitAmong(files int) (c commits) {
	repo := s.path("repo")
	commit := func() {
		s.exec("git", "-C", repo, "add", "--all")
		s.exec("git", "-C", repo, "-c", "user.name=bench", "-c", "user.email=bench@example.test",
			"-c", "gc.auto=0", "commit", "--quiet", "--message", "change")
	}
	for i := range files {
		write(filepath.Join(repo, s.objectFile(i)), s.configMaps(i, 1, "first"))
	}
	s.exec("git", "init", "--quiet", repo)
	commit()
	daemon := s.run("--manifests-dir=", "--git-url", repo, "--git-interval=1s")
	daemon.done.Store(true)
	await := s.watch("/api/v1/namespaces/" + s.name + "/configmaps?fieldSelector=metadata.name=c3-0")
	s.awaitApplied("manifests", files)
	c.first.add(cpuOf(daemon.pid))
	s.sleep(restTime)
	c.resident = daemon.resident()
	for round := range s.rounds {
		value := fmt.Sprint("v", round)
		write(filepath.Join(repo, s.objectFile(3)), s.configMaps(3, 1, value))
		before := cpuOf(daemon.pid)
		c.writes = max(c.writes, s.during(func() {
			commit()
			await(func(o stored) bool { return o.Data["value"] == value })
			s.sleep(2 * time.Second)
		}).writes)
		c.cpu.add(cpuOf(daemon.pid) - before)
	}
	daemon.stop()
	return c
}

func benchGit(b *bench) {
	b.start()
	s := b.newInstance()
	c := s.commitAmong(10_000)
	fewer := b.newInstance().commitAmong(1000)
	parseAll := s.exec(b.keelson, "validate", "--manifests-dir=", "--git-url", s.path("repo")).cpu
	// The object, its record before and after, an event, and the source's record.
	const oneFile = 5
	row("one-file commit among 10,000 files", "only that file is parsed and applied",
		c.writes <= oneFile && c.cpu.median() < parseAll.Seconds()/2,
		"%d writes; %s of CPU, against %s to read all files", c.writes, c.cpu.seconds(), series{parseAll.Seconds()}.seconds())
	row("that commit's CPU", "under 100 ms", c.cpu.median() < 0.1, "%s", c.cpu.seconds())
	withinRow("that commit's CPU", "one among 1,000 files", 2, c.cpu, fewer.cpu)
}
