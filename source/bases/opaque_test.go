package bases

import (
	"testing"

	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/source/snapshot"
)

func TestWhichBrokenKustomizationMayHoldAnyObject(t *testing.T) {
	server, repo := newRepo(t, gitserver.Options{})
	must(repo.Commit("one", base("one")))
	pinned, unpinned := "'"+repo.URL+"//app'", "'"+repo.URL+"//common'"
	first := build(t.Context(), Options{}, files{"kustomization.yaml": "resources: [" + pinned + "]"})
	ctx := snapshot.WithPins(t.Context(), func(string) snapshot.Pins { return first.Pins })
	server.SetDown(true)
	for text, want := range map[string]bool{
		"resources: [" + unpinned + "]":               true,
		"resources: [" + pinned + "]":                 true,
		"resources: [missing.yaml, " + unpinned + "]": true,
		"resources: [" + unpinned:                     true,
		"resources: ['https://']":                     true,
		"helmCharts: [{name: missing}]":               true,
		"resources: [missing.yaml, " + pinned + "]":   false,
		"resources: [missing.yaml]":                   false,
		"# " + unpinned + "\nresources: [":            false,
	} {
		file := build(ctx, Options{}, files{"kustomization.yaml": text})
		if file.State != snapshot.Broken || file.Mentions("Deployment") != want {
			t.Errorf("%s: got %s, and want it Broken with Mentions %t", text, file.State, want)
		}
	}
}
