package remote

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sort"
	"strings"
	"time"

	"github.com/go-git/go-billy/v5/osfs"
	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
	"github.com/go-git/go-git/v5/plumbing/format/index"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"keelson.io/keelson/source/internal/fserror"
)

// maxStagedBytes bounds a file, which is read whole.
const maxStagedBytes = 100 << 20

// CommitWorkingCopy makes the commit that "git commit" would after "git add --all" in the working copy at top.
// It writes only to into, an empty folder, which becomes a bare repository that borrows the working copy's objects.
func CommitWorkingCopy(ctx context.Context, top, into string) (plumbing.Hash, error) {
	s, err := newStager(top, into)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	if err := s.addTracked(ctx); err != nil {
		return plumbing.ZeroHash, err
	}
	if err := s.addUntracked(ctx); err != nil {
		return plumbing.ZeroHash, err
	}
	tree, err := s.writeTree(s.files)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	return writeCommit(s.objects, tree, "working copy", time.Unix(0, 0))
}

// stager gathers a working copy's files.
type stager struct {
	top     string
	index   *index.Index
	indexed time.Time
	ignore  gitignore.Matcher
	objects storer.EncodedObjectStorer
	// files are named by their paths from the top.
	files []object.TreeEntry
}

func newStager(top, into string) (*stager, error) {
	repo, err := openFolder(top)
	if err != nil {
		return nil, err
	}
	s := &stager{top: top}
	s.index, err = repo.Storer.Index()
	if err != nil {
		return nil, fmt.Errorf("reading its index, which may not be split or sparse: %w", err)
	}
	own, common := gitFolders(top)
	if info, err := os.Stat(filepath.Join(own, "index")); err == nil {
		s.indexed = info.ModTime()
	}
	patterns, err := gitignore.ReadPatterns(osfs.New(top), nil)
	if err != nil {
		return nil, fmt.Errorf("reading its .gitignore files: %w", err)
	}
	s.ignore = gitignore.NewMatcher(patterns)
	bare, err := gogit.PlainInit(into, true)
	if err != nil {
		return nil, err
	}
	s.objects = bare.Storer
	return s, os.WriteFile(filepath.Join(into, "objects", "info", "alternates"), []byte(filepath.Join(common, "objects")+"\n"), 0o600)
}

// addTracked takes a file that has not been touched from the index, which holds it as git's filters left it.
func (s *stager) addTracked(ctx context.Context) error {
	for _, entry := range s.index.Entries {
		if entry.Stage != 0 {
			return fmt.Errorf("%s has a merge conflict; resolve it first", entry.Name)
		}
		staged := object.TreeEntry{Name: entry.Name, Mode: entry.Mode, Hash: entry.Hash}
		info, err := os.Lstat(filepath.Join(s.top, entry.Name))
		switch {
		case entry.SkipWorktree, err == nil && s.isUntouched(entry, info):
			s.files = append(s.files, staged)
		case err == nil:
			err = s.add(ctx, entry.Name, info)
		}
		if err != nil && !fserror.IsAbsent(err) {
			return err
		}
	}
	return nil
}

func (s *stager) isUntouched(entry *index.Entry, info fs.FileInfo) bool {
	if entry.Mode == filemode.Submodule {
		return info.IsDir()
	}
	// A file that is as new as the index may have changed again within the clock's tick.
	return !entry.IntentToAdd && info.Size() == int64(entry.Size) &&
		info.ModTime().Equal(entry.ModifiedAt) && entry.ModifiedAt.Before(s.indexed)
}

func (s *stager) addUntracked(ctx context.Context) error {
	taken := map[string]bool{}
	for _, file := range s.files {
		taken[file.Name] = true
	}
	return fs.WalkDir(os.DirFS(s.top), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if taken[name] || path.Base(name) == ".git" || s.ignore.Match(strings.Split(name, "/"), entry.IsDir()) || s.isRepository(name) {
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return s.add(ctx, name, info)
	})
}

// isRepository is true of another clone or worktree, whose files git would not add.
func (s *stager) isRepository(name string) bool {
	_, err := os.Lstat(filepath.Join(s.top, name, ".git"))
	return err == nil
}

// add stores a file or a symbolic link, and passes over anything else.
func (s *stager) add(ctx context.Context, name string, info fs.FileInfo) (err error) {
	file := object.TreeEntry{Name: name, Mode: filemode.Regular}
	var content []byte
	switch full := filepath.Join(s.top, name); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case info.Mode()&fs.ModeSymlink != 0:
		var target string
		target, err = os.Readlink(full)
		file.Mode, content = filemode.Symlink, []byte(target)
	case !info.Mode().IsRegular():
		return nil
	case info.Size() > maxStagedBytes:
		return fmt.Errorf("%s is over the limit of %d MiB for a file that git has not added; add it, or list it in .gitignore",
			name, maxStagedBytes>>20)
	default:
		content, err = os.ReadFile(full)
	}
	if err != nil {
		return err
	}
	blob := &plumbing.MemoryObject{}
	blob.SetType(plumbing.BlobObject)
	if _, err := blob.Write(content); err != nil {
		return err
	}
	file.Hash, err = s.objects.SetEncodedObject(blob)
	s.files = append(s.files, file)
	return err
}

// writeTree stores the folder that holds the files, whose names are relative to it.
func (s *stager) writeTree(files []object.TreeEntry) (plumbing.Hash, error) {
	var tree object.Tree
	folders := map[string][]object.TreeEntry{}
	for _, file := range files {
		if folder, rest, below := strings.Cut(file.Name, "/"); below {
			file.Name = rest
			folders[folder] = append(folders[folder], file)
		} else {
			tree.Entries = append(tree.Entries, file)
		}
	}
	for name, inside := range folders {
		hash, err := s.writeTree(inside)
		if err != nil {
			return plumbing.ZeroHash, err
		}
		tree.Entries = append(tree.Entries, object.TreeEntry{Name: name, Mode: filemode.Dir, Hash: hash})
	}
	sort.Sort(object.TreeEntrySorter(tree.Entries))
	return putObject(s.objects, &tree)
}
