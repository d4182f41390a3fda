package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// These are just inside the limits on a document's lines, on its values and on a chart's values, and on an object's bytes.
const documentLines, documentValues, chartValues, objectBytes = 149_000, 99_000, 49_000, 3 * megabyte

// costliestDocuments gives a name and a text for each.
func costliestDocuments() [][2]string {
	const thing = "apiVersion: example.test/v1\nkind: Thing\nmetadata: {name: big}\nspec:\n"
	const chart = "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: big}\nspec:\n" +
		"  chart: big\n  repo: https://127.0.0.1:9\n  valuesContent: |\n    list:\n"
	var keys strings.Builder
	for i := range documentValues {
		fmt.Fprintf(&keys, "  key%d: a value of some size # %s\n", i, strings.Repeat("x", 40))
	}
	return [][2]string{
		{"a list", thing + "  list: [" + strings.Repeat("1,", documentValues) + "]\n"},
		{"a map", thing + keys.String()},
		{"a list of maps", thing + strings.Repeat("- a: b\n", documentValues/2)},
		{"one string", thing + "  text: " + strings.Repeat("x", objectBytes) + "\n"},
		{"aliases", thing + "- &a [" + strings.Repeat("{a: b},", 500) + "]\n" + strings.Repeat("- *a\n", documentValues/1000-1)},
		{"a chart's values", chart + strings.Repeat("    - a: b\n", chartValues/2)},
		{"no manifest", strings.Repeat("- a: "+strings.Repeat("b", 48)+"\n", documentLines)},
	}
}

// benchDocument reads the costliest documents that the limits allow.
func benchDocument(b *bench) {
	var figures []string
	worst := 0.0
	for _, shape := range costliestDocuments() {
		s := &instance{bench: b, name: "document", root: b.dir}
		write(s.path("manifests", "big.yaml"), shape[1])
		peak := s.exec(b.keelson, "validate").peak
		worst = max(worst, peak)
		figures = append(figures, fmt.Sprintf("%s %.0f MB", shape[0], peak/megabyte))
	}
	row("a document just inside the limits", "under 250 MB", worst < 250*megabyte, "%s", strings.Join(figures, "; "))
}

// benchBuild times edits of a plain file while a large kustomization is being built, and while none is.
func benchBuild(b *bench) {
	const rounds, headStart = 10, 50 * time.Millisecond
	b.start()
	s := b.newInstance()
	daemon, edit := s.editor(10)
	var alone, atStart, later series
	for round := range rounds {
		alone.add(edit(fmt.Sprint("alone", round)))
	}
	for round := range rounds {
		// A new build begins just before the edit, which first waits for settleTime.
		write(s.path("big", "all.yaml"), s.configMaps(99, 2500, fmt.Sprint("v", round)))
		write(s.path("big", "kustomization.yaml"), "namePrefix: big-\nresources: [all.yaml]\n")
		renamed := make(chan error, 1)
		time.AfterFunc(settleTime-headStart, func() { renamed <- os.Rename(s.path("big"), s.path("manifests", "big")) })
		atStart.add(edit(fmt.Sprint("start", round)))
		check(<-renamed)
		later.add(edit(fmt.Sprint("later", round)))
		s.checkBuilding(daemon)
		check(os.Rename(s.path("manifests", "big"), s.path("big")))
	}
	const peer = "its time with no build"
	withinRow("a file saved while a kustomization of 2,500 objects builds", peer, 1.5, later, alone)
	withinRow("a file saved 50 ms after that kustomization", peer, 1.5, atStart, alone)
}

// checkBuilding fails unless a child of the daemon is still at work, and none of its objects has been applied.
func (s *instance) checkBuilding(daemon *process) {
	children := childrenOf(daemon.pid)
	before := cpuOf(children...)
	s.sleep(200 * time.Millisecond)
	applied := s.list("/api/v1/namespaces/" + s.name + "/configmaps?fieldSelector=metadata.name=big-c99-0")
	if cpuOf(children...) <= before || len(applied) > 0 {
		check(errors.New("the build is not under way, so the edits may not have been timed beside it"))
	}
}
