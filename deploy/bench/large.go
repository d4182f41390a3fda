package main

import (
	"fmt"
	"os"
	"strings"
)

// documentEntries is just inside the limit on the lines, commas and brackets of one document.
const documentEntries = 199_000

// benchDocument reads the costliest documents that the limits allow.
func benchDocument(b *bench) {
	const head = "apiVersion: example.test/v1\nkind: Thing\nmetadata: {name: big}\nspec:\n"
	var keys strings.Builder
	for i := range documentEntries {
		fmt.Fprintf(&keys, "  key%d: value\n", i)
	}
	var figures []string
	worst := 0.0
	for _, shape := range [][2]string{
		{"a list", "  list: [" + strings.Repeat("1,", documentEntries) + "]\n"},
		{"a map", keys.String()},
		{"a list of maps", strings.Repeat("- a: b\n", documentEntries)},
		{"one string", "  text: " + strings.Repeat("x", 15*megabyte) + "\n"},
	} {
		s := &instance{bench: b, name: "document", root: b.dir}
		write(s.path("manifests", "big.yaml"), head+shape[1])
		peak := s.exec(b.keelson, "validate").peak
		worst = max(worst, peak)
		figures = append(figures, fmt.Sprintf("%s %.0f MB", shape[0], peak/megabyte))
	}
	row("a document just inside the limits", "under 250 MB", worst < 250*megabyte, "%s", strings.Join(figures, "; "))
}

// benchBuild times edits of a plain file while a large kustomization is being built, and while none is.
func benchBuild(b *bench) {
	b.start()
	s := b.newInstance()
	_, edit := s.editor(10)
	var alone, beside series
	for round := range editRounds {
		alone.add(edit(fmt.Sprint("alone", round)))
	}
	write(s.path("big", "all.yaml"), s.configMaps(99, 2500, "first"))
	write(s.path("big", "kustomization.yaml"), "namePrefix: big-\nresources: [all.yaml]\n")
	check(os.Rename(s.path("big"), s.path("manifests", "big")))
	isBuilt := func() bool {
		return len(s.list("/api/v1/namespaces/"+s.name+"/configmaps?fieldSelector=metadata.name=big-c99-0")) > 0
	}
	for round := 0; round < editRounds && !isBuilt(); round++ {
		beside.add(edit(fmt.Sprint("beside", round)))
	}
	withinRow("a file saved while a kustomization of 2,500 objects builds", "its time with no build", 1.5, beside, alone[:len(beside)])
}
