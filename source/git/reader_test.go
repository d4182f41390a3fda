package git

import (
	"io"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"keelson.io/keelson/source/git/internal/store"
)

// content is a file, link or submodule of a commit.
type content struct {
	mode filemode.FileMode
	text string
}

func putObject(t *testing.T, disk *store.Disk, kind plumbing.ObjectType, text string) plumbing.Hash {
	t.Helper()
	hash, err := disk.Put(kind, int64(len(text)), func(w io.Writer) error { _, err := io.WriteString(w, text); return err })
	if err != nil {
		t.Fatal(err)
	}
	return hash
}

// putTree stores the contents whose paths start with prefix.
func putTree(t *testing.T, disk *store.Disk, contents map[string]content, prefix string) plumbing.Hash {
	t.Helper()
	var text, last string
	for _, path := range slices.Sorted(maps.Keys(contents)) {
		below, inside := strings.CutPrefix(path, prefix)
		name, _, isFolder := strings.Cut(below, "/")
		if !inside || name == last {
			continue
		}
		mode, hash := contents[path].mode, putObject(t, disk, plumbing.BlobObject, contents[path].text)
		if isFolder {
			mode, hash = filemode.Dir, putTree(t, disk, contents, prefix+name+"/")
		}
		text, last = text+strings.TrimPrefix(mode.String(), "0")+" "+name+"\x00"+string(hash[:]), name
	}
	return putObject(t, disk, plumbing.TreeObject, text)
}

func TestSuccessiveListingsEqualThoseFromScratch(t *testing.T) {
	paths := []string{"a.yaml", "b", "d/a.yaml", "d/b", "d/e/a.yaml", "d/e/b", "f/a.yaml", "f/b"}
	versions := []content{
		{}, {}, {filemode.Regular, "one"}, {filemode.Regular, "three"}, {filemode.Regular, "version https://git-lfs.github.com/spec/v1"},
		{filemode.Regular, "../a.yaml"}, {filemode.Symlink, "../a.yaml"}, {filemode.Symlink, "../d"}, {filemode.Symlink, "f"},
		{filemode.Submodule, "elsewhere"},
	}
	random, contents := rand.New(rand.NewPCG(1, 0)), map[string]content{}
	source := &Source{cache: &cache{objects: store.NewDisk("")}, options: Options{Path: "."}}
	var kept reader
	for step := range 1000 {
		path := paths[random.IntN(len(paths))]
		contents[path] = versions[random.IntN(len(versions))]
		if contents[path] == (content{}) {
			delete(contents, path)
		}
		commit := &Commit{source: source, top: putTree(t, source.cache.objects, contents, "")}
		want, err := commit.Tree()
		if keptErr := kept.list(commit); err != nil || keptErr != nil {
			t.Fatalf("step %d: %v, %v", step, err, keptErr)
		}
		got := kept.listed
		if !slices.Equal(got.Entries, want.Entries) || !slices.Equal(got.Unknown, want.Unknown) || !reflect.DeepEqual(got.Faults, want.Faults) {
			t.Fatalf("step %d:\ngot  %v\nwant %v", step, got, want)
		}
	}
}
