package fleet

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/source/tree"
)

var benchClusters = flag.Int("clusters", 1000, "how many clusters BenchmarkFleet simulates")

// cost is what one cluster's share of a round takes of the server.
type cost struct{ bytes, requests, cpuMilliseconds float64 }

func (c cost) plus(times float64, other cost) cost {
	return cost{c.bytes + times*other.bytes, c.requests + times*other.requests, c.cpuMilliseconds + times*other.cpuMilliseconds}
}

// gitCPU is the processor time of the git programs that the server has run.
func gitCPU(f *fixture) time.Duration {
	var usage syscall.Rusage
	f.check(syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func measure(f *fixture, name string, clusters int, round func()) cost {
	before, cpu := f.server.Counts(), gitCPU(f)
	round()
	after, n := f.server.Counts(), float64(clusters)
	c := cost{float64(after.Bytes-before.Bytes) / n, float64(after.Requests-before.Requests) / n, (gitCPU(f) - cpu).Seconds() * 1000 / n}
	fmt.Printf("%-44s %9.0f bytes %5.1f requests %7.1f ms of git\n", name, c.bytes, c.requests, c.cpuMilliseconds)
	return c
}

// BenchmarkFleet runs real Gates, with a simulated engine and clock, against
// git http-backend over TLS with a new connection for every request. All the
// clusters join; then a sample of the last wave is measured, round by round.
func BenchmarkFleet(b *testing.B) {
	f := newFixture(b, gitserver.Options{TLS: true, Token: strings.Repeat("t", 40), NoKeepAlive: true})
	total := *benchClusters
	policy := "waves: [{name: canary, selector: ring=0}, {name: early, selector: ring=1, soak: 10m}, {name: rest, " +
		"soak: 10m, threshold: 90%}]\nclusters:\n"
	var waves [3][]*cluster
	for i := range total {
		ring, name := 2, fmt.Sprintf("site-%05d", i)
		if i < 5 {
			ring = 0
		} else if i < 50 {
			ring = 1
		}
		policy += fmt.Sprintf("  - {name: %s, labels: {ring: %d}}\n", name, ring)
		waves[ring] = append(waves[ring], f.cluster(name, f.status.URL))
	}
	files := []string{"keelson.yaml", policy}
	for i := range 20 {
		files = append(files, fmt.Sprintf("apps/%d.yaml", i), manifestOf("ConfigMap", fmt.Sprint("app", i), "version: one"))
	}
	tip := f.commit(files...)

	each := func(clusters []*cluster, do func(*cluster)) func() {
		return func() {
			var group errgroup.Group
			group.SetLimit(4)
			for _, c := range clusters {
				group.Go(func() error { do(c); return nil })
			}
			f.check(group.Wait())
		}
	}
	adopt := func(c *cluster) {
		c.tick()
		if c.stepper.record.Commit != tip {
			b.Fatalf("%s is not on the tip: %+v", c.name, c.view.Load())
		}
		c.settle("")
	}
	soakEarlyWaves := func() {
		for _, wave := range waves[:2] {
			each(wave, adopt)()
			f.now = f.now.Add(10 * time.Minute)
			each(wave, (*cluster).tick)()
		}
	}
	f.now = time.Now().UTC().Truncate(time.Second)
	soakEarlyWaves()
	measure(f, "first start", len(waves[2]), each(waves[2], func(c *cluster) { c.settle("") }))
	f.git("-C", f.status.Dir, "gc", "-q", "--prune=now")

	sample := waves[2][:min(50, len(waves[2]))]
	round := func(name string, do func(*cluster)) cost { return measure(f, name, len(sample), each(sample, do)) }
	poll := round("poll, no change", (*cluster).tick)
	f.now = f.now.Add(time.Hour)
	heartbeat := round("poll and heartbeat", (*cluster).tick).plus(-1, poll)

	tip = f.commit("apps/0.yaml", manifestOf("ConfigMap", "app0", "version: two"))
	fetch := round("poll, fetch a commit, read the wave before", (*cluster).tick)
	f.now = f.now.Add(time.Minute)
	waiting := round("poll while it waits", (*cluster).tick).plus(-1, poll)
	soakEarlyWaves()
	take := round("poll, read the wave, take, report twice", adopt)

	// A commit that waits three hours is looked at 42 times; see historyCache.decide.
	idleDay := cost{}.plus(1440, poll).plus(25, heartbeat)
	commit := fetch.plus(1, take).plus(-2, poll).plus(42, waiting)
	b.ReportMetric(idleDay.bytes/1e6, "MB/site/idle-day")
	b.ReportMetric(commit.bytes/1e6, "MB/site/commit")
	day := idleDay.plus(1, commit)
	b.ReportMetric(day.requests*float64(total)/86400, "requests/s")
	b.ReportMetric(day.cpuMilliseconds/1000*float64(total)/86400, "server-cores")

	var times []time.Duration
	measure(f, "fleet status", 5, func() {
		for range 5 {
			start := time.Now()
			rows, err := Status(b.Context(), StatusOptions{URL: f.status.URL, Auth: f.auth, Source: f.source(tree.Options{})})
			times = append(times, time.Since(start))
			if err != nil || len(rows) != total || slices.ContainsFunc(rows, func(r Row) bool { return r.Health != Healthy }) {
				b.Fatalf("got %d rows, not all healthy, or %v", len(rows), err)
			}
		}
	})
	slices.Sort(times)
	b.ReportMetric(times[2].Seconds(), "s/status")
	b.ReportMetric(times[4].Seconds(), "s/slowest-status")
}
