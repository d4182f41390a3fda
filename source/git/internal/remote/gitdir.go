package remote

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/osfs"
	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"
)

// maxAlternateDepth is git's own limit on a chain of alternates.
const maxAlternateDepth = 5

var errNoPath = errors.New("it doesn't exist; put the repository or bundle there, or check the path")

var errNoRepository = errors.New("it is not the top folder of a git repository, nor a git bundle; check the path")

// gitFolders gives the folder with a working copy's HEAD and index, and the one that it shares with linked worktrees.
func gitFolders(path string) (own, common string) {
	own = path
	if info, err := os.Stat(filepath.Join(path, ".git")); err == nil && info.IsDir() {
		own = filepath.Join(path, ".git")
	} else if linked := pathsIn(path, ".git"); len(linked) > 0 {
		own = linked[0]
	}
	common = own
	if linked := pathsIn(own, "commondir"); len(linked) > 0 {
		common = linked[0]
	}
	return own, common
}

// openFolder opens a working copy, a linked worktree or a bare repository.
func openFolder(path string) (*gogit.Repository, error) {
	own, common := gitFolders(path)
	shared := cache.NewObjectLRUDefault()
	files := dotgit.NewRepositoryFilesystem(osfs.New(own), objectsFS{osfs.New(common)})
	s := &storage{Storage: filesystem.NewStorage(files, shared)}
	if err := s.checkFormat(); err != nil {
		return nil, err
	}
	s.addAlternates(filepath.Join(common, "objects"), shared, maxAlternateDepth)
	repo, err := gogit.Open(s, nil)
	if errors.Is(err, gogit.ErrRepositoryNotExists) {
		return nil, errNoRepository
	}
	return repo, err
}

// pathsIn reads one of the files in which git lists folders, each absolute or relative to dir.
func pathsIn(dir, name string) (paths []string) {
	data, _ := os.ReadFile(filepath.Join(dir, name)) // These files are optional.
	for line := range strings.Lines(string(data)) {
		path := strings.TrimSpace(strings.TrimPrefix(line, "gitdir:"))
		if path == "" || path[0] == '#' {
			continue
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		paths = append(paths, path)
	}
	return paths
}

// storage is a repository with those that it borrows objects from, which go-git can't find outside its folder.
type storage struct {
	*filesystem.Storage
	alternates []*filesystem.Storage
}

func (s *storage) addAlternates(objects string, shared cache.Object, depth int) {
	for _, other := range pathsIn(objects, "info/alternates") {
		s.alternates = append(s.alternates, filesystem.NewStorage(objectsFS{osfs.New(filepath.Dir(other))}, shared))
		if depth > 1 {
			s.addAlternates(other, shared, depth-1)
		}
	}
}

// checkFormat refuses the extensions that change how objects or refs are kept.
func (s *storage) checkFormat() error {
	settings, err := s.Storage.Config()
	if err != nil {
		return fmt.Errorf("reading its config: %w", err)
	}
	switch extensions := settings.Raw.Section("extensions"); {
	case extensions.Option("objectformat") == "sha256":
		return errSHA256
	case extensions.Option("refstorage") == "reftable":
		return errors.New("the repository keeps its refs as a reftable, which is not supported; run git refs migrate --ref-format=files")
	}
	return nil
}

// Config hides the other extensions, such as a sparse checkout's, since go-git refuses any that it doesn't know.
func (s *storage) Config() (*config.Config, error) { return config.NewConfig(), nil }

// EncodedObject looks in the alternates too.
func (s *storage) EncodedObject(kind plumbing.ObjectType, hash plumbing.Hash) (plumbing.EncodedObject, error) {
	found, err := s.Storage.EncodedObject(kind, hash)
	for i := 0; i < len(s.alternates) && errors.Is(err, plumbing.ErrObjectNotFound); i++ {
		found, err = s.alternates[i].EncodedObject(kind, hash)
	}
	return found, err
}

// objectsFS shows the "loose-" packs of git maintenance under the one prefix that go-git reads.
type objectsFS struct{ billy.Filesystem }

const packFolder = "objects/pack"

// ReadDir implements billy.Filesystem.
func (o objectsFS) ReadDir(path string) ([]fs.FileInfo, error) {
	entries, err := o.Filesystem.ReadDir(path)
	for i, entry := range entries {
		if rest, loose := strings.CutPrefix(entry.Name(), "loose-"); loose && path == packFolder {
			entries[i] = renamed{entry, "pack-" + rest}
		}
	}
	return entries, err
}

// Open implements billy.Filesystem.
func (o objectsFS) Open(name string) (billy.File, error) {
	if name == "objects/info/alternates" { // storage follows them.
		return nil, fs.ErrNotExist
	}
	file, err := o.Filesystem.Open(name)
	if rest, isPack := strings.CutPrefix(name, packFolder+"/pack-"); isPack && errors.Is(err, fs.ErrNotExist) {
		return o.Filesystem.Open(packFolder + "/loose-" + rest)
	}
	return file, err
}

type renamed struct {
	fs.FileInfo
	name string
}

func (r renamed) Name() string { return r.name }
