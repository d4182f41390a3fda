package git

import (
	"os"
	"path/filepath"
	"testing"

	"keelson.io/keelson/deploy/gitserver"
)

func TestWorkingCopyIsWhatGitWouldCommit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	first := f.commitFiles(map[string]string{
		"same.yaml": "a", "edited.yaml": "a", "gone.yaml": "a", "was-folder/a": "a", "was-file": "a", "out/tracked": "a",
		"apps/a.yaml": "a", "apps.yaml": "a",
	})
	linked := filepath.Join(f.TempDir(), "linked")
	f.git("worktree", "add", "-q", "--detach", linked)
	for _, top := range []string{f.repo.Work, linked} {
		for _, name := range []string{"gone.yaml", "was-folder", "was-file"} {
			f.check(os.RemoveAll(filepath.Join(top, name)))
		}
		for name, text := range map[string]string{
			".gitignore": "out/\n*.tmp\n", "apps/.gitignore": "local.yaml\n!kept.tmp\n", "edited.yaml": "b", "new/deep/new.yaml": "b",
			"was-folder": "b", "was-file/a": "b", "out/tracked": "b", "out/ignored": "b", "a.tmp": "b", "apps/local.yaml": "b", "apps/kept.tmp": "b",
		} {
			f.check(os.MkdirAll(filepath.Dir(filepath.Join(top, name)), 0o755))
			f.check(os.WriteFile(filepath.Join(top, name), []byte(text), 0o644))
		}
		f.check(os.Symlink("same.yaml", filepath.Join(top, "link.yaml")))
		before := f.git("-C", top, "status", "--porcelain")

		found, below := FindWorkingCopy(filepath.Join(top, "new", "deep"))
		if below != "new/deep" {
			t.Fatalf("found %q and %q", found, below)
		}
		w, err := OpenWorkingCopy(t.Context(), found, Options{})
		f.check(err)
		head, err := w.Head(t.Context())
		f.check(err)
		if !w.Has(t.Context(), first) || f.git("-C", top, "status", "--porcelain") != before {
			t.Error("it lacks the repository's commit, or has changed the working copy")
		}
		f.git("-C", top, "add", "--all")
		if want := f.git("-C", top, "write-tree"); head.top.String() != want {
			t.Errorf("the tree is\n%s\nwant\n%s", f.git("-C", w.scratch, "ls-tree", "-r", head.Hash), f.git("ls-tree", "-r", want))
		}
		f.check(w.Close())
		if _, err := os.Stat(w.scratch); err == nil {
			t.Error("its commit is left behind")
		}
	}
}
