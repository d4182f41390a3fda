package bases

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"keelson.io/keelson/deploy/gitserver"
	"keelson.io/keelson/source/git"
)

func TestABundledBaseIsHeldToItsCommit(t *testing.T) {
	server, repo := newRepo(t, gitserver.Options{})
	commit := must(repo.Commit("one", base("one")))
	must(repo.Git("tag", "-a", "-m", "v1", "v1", commit))
	must(repo.Git("push", "-q", "origin", "v1"))
	tag := strings.TrimSpace(must(repo.Git("rev-parse", "v1")))
	other := must(repo.Commit("two", base("two")))
	naming := func(ref string) files {
		return files{"kustomization.yaml": "resources: ['" + repo.URL + "//app?ref=" + ref + "']"}
	}
	bundle := func(ref string) (Options, string, *keptCopy) {
		server.SetDown(false)
		defer server.SetDown(true)
		static := t.TempDir()
		expect(t, build(t.Context(), Options{StaticDir: static, Bundle: true}, naming(ref)), "Parsed")
		name := must(filepath.Glob(static + "/bases/*"))[0]
		return Options{StaticDir: static, Source: git.Options{SignersFile: "signers"}}, name, must(readCopy(name))
	}
	// rewritten gives a copy's entries, with the text in place of the manifest, which goes if that is empty.
	rewritten := func(kept *keptCopy, text string) map[string][]byte {
		all := map[string][]byte{}
		for _, entry := range must(fs.ReadDir(kept.files, ".")) {
			data := must(fs.ReadFile(kept.files, entry.Name()))
			if string(data) == configMap("one") {
				data = []byte(text)
			}
			if len(data) > 0 {
				all[entry.Name()] = data
			}
		}
		return all
	}

	site, _, _ := bundle(tag)
	expect(t, build(t.Context(), site, naming(tag)), "Parsed[one]")
	_, _, ofOther := bundle(other)
	site, name, kept := bundle(commit)
	for _, c := range []struct {
		name  string
		label label
		files map[string][]byte
		want  string
	}{
		{"as it was", kept.label, rewritten(kept, configMap("one")), "Parsed[one]"},
		{"with another folder in its label", label{Entry: "common", Pin: commit}, rewritten(kept, configMap("one")), "Parsed[one]"},
		{"with a changed file", kept.label, rewritten(kept, configMap("two")), "is missing or was changed"},
		{"without a file", kept.label, rewritten(kept, ""), "is missing or was changed"},
		{"of another commit", ofOther.label, rewritten(ofOther, ""), "is damaged"},
		{"of a plain file", label{Entry: fileEntry, Pin: "sha256:0"}, map[string][]byte{fileEntry: []byte(configMap("two"))}, "is damaged"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if err := writeCopy(name, c.label, c.files, 0o644); err != nil {
				t.Fatal(err)
			}
			expect(t, build(t.Context(), site, naming(commit)), c.want)
		})
	}
}
