package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"keelson.io/keelson/source/git/internal/remote"
)

// FindWorkingCopy gives the top folder of the working copy that dir is in, and the path
// from there to dir. Both are empty if dir is in none.
func FindWorkingCopy(dir string) (top, below string) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", ""
	}
	for top = dir; ; top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			below, _ = filepath.Rel(top, dir) // Both are absolute.
			return top, filepath.ToSlash(below)
		}
		if top == filepath.Dir(top) {
			return "", ""
		}
	}
}

// WorkingCopy is a source whose one commit is what a working copy would push:
// its files as they are now, less those that git ignores.
type WorkingCopy struct {
	*Source
	scratch string
}

// OpenWorkingCopy reads the working copy at top, and changes nothing in it. Of the options, it takes Path, Tree and Log.
func OpenWorkingCopy(ctx context.Context, top string, options Options) (*WorkingCopy, error) {
	scratch, err := os.MkdirTemp("", "keelson-working-copy-")
	if err != nil {
		return nil, err
	}
	w := &WorkingCopy{scratch: scratch}
	commit, err := remote.CommitWorkingCopy(ctx, top, scratch)
	if err == nil {
		w.Source, err = New(Options{URL: scratch, Ref: commit.String(), Path: options.Path, Tree: options.Tree, Log: options.Log})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("working copy %s: %w", top, err), os.RemoveAll(scratch))
	}
	w.name = top
	return w, nil
}

// Close removes the commit.
func (w *WorkingCopy) Close() error { return errors.Join(w.Source.Close(), os.RemoveAll(w.scratch)) }
