package main

import (
	"fmt"
	"os"
	"time"

	"keelson.io/keelson/deploy/toolbox"
)

// runs is what one way of doing the work took in each round.
type runs []usage

func (r runs) of(figure func(usage) time.Duration) (s series) {
	for _, u := range r {
		s.add(figure(u))
	}
	return s
}

func (r runs) took() series { return r.of(func(u usage) time.Duration { return u.took }) }

func (r runs) peaks() (s series) {
	for _, u := range r {
		s = append(s, u.peak)
	}
	return s
}

// profile says whose CPU time the work cost, beside the table.
func profile(work, who string, r runs) {
	if len(r) > 0 {
		fmt.Fprintf(os.Stderr, "%s, %s: %s, with %s of its own CPU and %s of the control plane's\n", work, who, r.took().seconds(),
			r.of(func(u usage) time.Duration { return u.cpu }).seconds(), r.of(func(u usage) time.Duration { return u.served }).seconds())
	}
}

// inTurn does the steps, each round from the next one, as the first meets an
// API server that is emptier and less warm.
func inTurn(round int, steps ...func()) {
	for i := range steps {
		steps[(round+i)%len(steps)]()
	}
}

// coldStart compares a first sync with a peer and with the floor, and then a restart with it.
func coldStart(b *bench, work string, fill func(*instance), peer func(*instance) usage) (ours, theirs, bare series) {
	model := b.newInstance()
	fill(model)
	writes := recordFloor(model)
	var synced, peered, replayed, restarted runs
	var cold, again traffic
	for round := range b.rounds {
		b.start()
		s, other, floor := b.newInstance(), b.newInstance(), b.newInstance()
		fill(s)
		fill(other)
		inTurn(round, func() {
			cold = b.during(func() { synced = append(synced, s.sync()) })
		}, func() {
			replayed = append(replayed, writes.replay(floor))
		}, func() {
			if b.peers {
				peered = append(peered, peer(other))
			}
		})
		sameEndState(s, floor)
		if b.peers {
			sameEndState(s, other)
		}
		again.writes += b.during(func() { restarted = append(restarted, s.sync()) }).writes
	}
	profile(work, fmt.Sprintf("Keelson (%d writes, %d reads)", cold.writes, cold.reads), synced)
	profile(work, "the floor", replayed)
	profile(work, "the peer", peered)
	profile(work, "a restart", restarted)
	share := restarted.took().over(synced.took())
	row("restart after "+work, "no write; a tenth of the cold time", again.writes == 0 && share.median() <= 0.1,
		"%d writes; %s: %s", again.writes, share.times(), restarted.took().seconds())
	return synced.took(), peered.took(), replayed.took()
}

func benchCharts(b *bench) {
	b.start()
	const work, n = "100 small charts from cold", 100
	chart := b.newInstance().smallChart()
	ours, theirs, bare := coldStart(b, work, func(s *instance) { s.writeHelmCharts(n) }, func(s *instance) (total usage) {
		for i := range n {
			total = total.plus(s.exec(b.tool(toolbox.Helm3), "install", fmt.Sprint("app", i), chart, "--set", "value=first"))
		}
		return total
	})
	fasterRow(work, "`helm install` in turn", 10, ours, theirs)
	withinRow(work, "the floor", 2, ours, bare)
}

func benchObjects(b *bench) {
	b.start()
	const work = "5,000 objects in 500 files from cold"
	ours, theirs, bare := coldStart(b, work, func(s *instance) { s.writeObjects(500, 10) }, func(s *instance) usage {
		return s.exec(b.tool(toolbox.Kubectl), "apply", "--server-side", "--recursive", "--filename", s.path("manifests"))
	})
	fasterRow(work, "`kubectl apply --server-side`", 2, ours, theirs)
	withinRow(work, "the floor", 1.25, ours, bare)
}

// digestTime is how long the API server goes on digesting new CRDs.
const digestTime = 4 * time.Second

func benchLargeChart(b *bench) {
	b.start()
	model := b.newInstance()
	chart, helm := model.largeChart(1), b.tool(toolbox.Helm3)
	model.writeHelmChart("app", "large", "install")
	writes := recordFloor(model)
	var ours, theirs [2]runs
	var bare runs
	for round := range b.rounds {
		b.start()
		s, other, floor := b.newInstance(), b.newInstance(), b.newInstance()
		for step, verb := range []string{"install", "upgrade"} {
			s.writeHelmChart("app", "large", verb)
			inTurn(round, func() {
				ours[step] = append(ours[step], s.sync())
				b.sleep(digestTime)
			}, func() {
				theirs[step] = append(theirs[step], other.exec(helm, verb, "app", chart, "--set", "value="+verb))
				b.sleep(digestTime)
			}, func() {
				if verb == "install" {
					bare = append(bare, writes.replay(floor))
					b.sleep(digestTime)
				}
			})
			sameEndState(s, other)
			if verb == "install" {
				sameEndState(s, floor)
			}
		}
	}
	const install = "large chart, install"
	profile(install, "Keelson", ours[0])
	profile(install, "the floor", bare)
	profile(install, "the peer", theirs[0])
	fasterRow(install, "`helm install`", 2, ours[0].took(), theirs[0].took())
	fasterRow("large chart, upgrade", "`helm upgrade`", 2, ours[1].took(), theirs[1].took())
}
