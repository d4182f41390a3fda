package git

import (
	"os"
	"path/filepath"
	"testing"

	"keelson.io/keelson/deploy/gitserver"
)

func TestClonesOfEveryShape(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	tip := f.commit("one")
	for name, c := range map[string]struct {
		clone, then []string
		fault       string
	}{
		"sparse":    {then: []string{"sparse-checkout", "set", "apps"}},
		"shared":    {clone: []string{"--shared"}},
		"reference": {clone: []string{"--no-local", "--reference", f.repo.Work}},
		"blobless":  {clone: []string{"--no-local", "--no-checkout", "--filter=blob:none"}, fault: "without --filter"},
	} {
		dir := filepath.Join(f.TempDir(), name)
		f.git(append(append([]string{"clone", "-q"}, c.clone...), f.repo.Dir, dir)...)
		if c.then != nil {
			f.git(append([]string{"-C", dir}, c.then...)...)
		}
		if s := f.open(Options{URL: dir}); c.fault != "" {
			_ = f.wantNothing(s, c.fault)
		} else if got := names(f.want(s, tip, "")); got != "app.yaml:one" {
			t.Errorf("%s: got %s", name, got)
		}
	}

	linked := filepath.Join(f.TempDir(), "linked")
	f.git("worktree", "add", "-q", "--detach", linked)
	f.git("maintenance", "run", "--task=loose-objects")
	f.git("prune-packed")
	if packs, _ := filepath.Glob(f.repo.Work + "/.git/objects/pack/loose-*.pack"); len(packs) == 0 {
		t.Fatal("git maintenance made no pack")
	}
	f.want(f.open(Options{URL: f.repo.Work}), tip, "")
	f.want(f.open(Options{URL: linked}), tip, "")

	other := f.TempDir()
	_ = f.wantNothing(f.open(Options{URL: filepath.Join(other, "site.bundle")}), "doesn't exist")
	_ = f.wantNothing(f.open(Options{URL: other}), "not the top folder")
	f.git("init", "-q", "--object-format=sha256", other)
	_ = f.wantNothing(f.open(Options{URL: other}), "--object-format=sha1")
}

func TestABundleIsFollowed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, gitserver.Options{})
	key, public := f.sshKey("ed25519")
	f.git("config", "gpg.format", "ssh")
	f.git("config", "user.signingKey", key)
	f.git("config", "commit.gpgSign", "true")
	file := filepath.Join(f.TempDir(), "site.bundle")
	bundle := func(refs ...string) { f.git(append([]string{"bundle", "create", "-q", file}, refs...)...) }
	first := f.commit("one")
	bundle("main")
	s := f.open(Options{URL: file, SignersFile: f.file(public)})
	f.want(s, first, "")

	second := f.commit("two")
	f.git("tag", "-a", "-m", "release", "v1.0.0")
	bundle("main", "^"+first)
	f.want(s, first, "only a part of the repository")
	bundle("--all")
	whole, err := os.ReadFile(file)
	f.check(err)
	for _, size := range []int{30, len(whole) - 100, len(whole) - 1} {
		f.check(os.WriteFile(file, whole[:size], 0o600))
		f.want(s, first, "still being copied")
	}
	f.check(os.WriteFile(file, whole, 0o600))
	f.want(s, second, "")
	byRange := f.open(Options{URL: file, Ref: "^1"})
	f.want(byRange, second, "")

	f.git("config", "commit.gpgSign", "false")
	unsigned := f.commit("three")
	if !byRange.Has(t.Context(), first) || byRange.Has(t.Context(), unsigned) {
		t.Error("Has does not tell which commits the bundle holds")
	}
	bundle("--all")
	f.want(s, second, "not signed")
	f.check(os.Remove(file))
	f.want(s, second, "check the path")
}
