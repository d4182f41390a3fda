package main

import (
	"fmt"
	"os"
	"time"

	"keelson.io/keelson/deploy/toolbox"
)

// settleTime lets what one sample set going end before the next begins.
const settleTime = 500 * time.Millisecond

func timed(do func()) time.Duration {
	began := time.Now()
	do()
	return time.Since(began)
}

// editor runs a daemon over that many files, and returns it with a function
// that times one edit.
func (s *instance) editor(files int) (*process, func(value string) time.Duration) {
	s.writeObjects(files, 1)
	daemon := s.run()
	daemon.done.Store(true)
	s.awaitApplied("manifests", files)
	await := s.watch("/api/v1/namespaces/" + s.name + "/configmaps?fieldSelector=metadata.name=c3-0")
	return daemon, func(value string) time.Duration {
		s.sleep(settleTime)
		return timed(func() {
			write(s.path("manifests", s.objectFile(3)), s.configMaps(3, 1, value))
			await(func(o stored) bool { return o.Data["value"] == value })
		})
	}
}

func benchLatency(b *bench) {
	b.start()
	_, amongFew := b.newInstance().editor(10)
	_, amongMany := b.newInstance().editor(1000)
	var few, many series
	for i := range 30 {
		few.add(amongFew(fmt.Sprint("v", i)))
		many.add(amongMany(fmt.Sprint("v", i)))
	}
	const work = "file saved → object changed, 1,000 files"
	row(work, "median under 100 ms", many.median() < 0.1, "%s", many.seconds())
	withinRow(work, "10 files", 1.2, many, few)
}

func benchUpgrade(b *bench) {
	b.start()
	ours, theirs, helm := b.newInstance(), b.newInstance(), b.tool(toolbox.Helm3)
	chart := ours.smallChart()
	ours.writeHelmChart("app", "small", "first")
	ours.run().done.Store(true)
	ours.awaitApplied("releases", 1)
	theirs.exec(helm, "install", "app", chart)
	await := b.watch("/api/v1/namespaces/" + ours.name + "/secrets?labelSelector=status=deployed")
	var daemon, cli series
	for revision := 2; revision < 22; revision++ {
		value := fmt.Sprint("v", revision)
		b.sleep(settleTime)
		daemon.add(timed(func() {
			ours.writeHelmChart("app", "small", value)
			await(func(o stored) bool { return o.Metadata.Labels["version"] == fmt.Sprint(revision) })
		}))
		b.sleep(settleTime)
		cli.add(theirs.exec(helm, "upgrade", "app", chart, "--set", "value="+value).took)
	}
	sameEndState(ours, theirs)
	fasterRow("values edited → small release upgraded", "`helm upgrade`", 5, daemon, cli)
}

func benchSize(b *bench) {
	size := float64(must(os.Stat(b.keelson)).Size()) / megabyte
	row("stripped binary", "under 70 MB", size < 70, "%.1f MB", size)
}
