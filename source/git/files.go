package git

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"keelson.io/keelson/source/git/internal/store"
)

// files is a commit as an fs.FS. Links are followed within the repository.
type files struct {
	walker *walker
	root   string
}

func (f files) Open(name string) (fs.File, error) {
	file, err := f.open(name)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return file, nil
}

// Stat reads no file's content.
func (f files) Stat(name string) (fs.FileInfo, error) {
	_, about, err := f.find(name)
	if err != nil {
		return nil, &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	return about, nil
}

func (f files) find(name string) (node, info, error) {
	if !fs.ValidPath(name) {
		return node{}, info{}, fs.ErrInvalid
	}
	n, err := f.walker.find(path.Join(f.root, name))
	if err != nil {
		return node{}, info{}, err
	}
	if n.mode == filemode.Submodule {
		return node{}, info{}, errSubmodule
	}
	about, err := f.describe(path.Base(name), n)
	return n, about, err
}

func (f files) open(name string) (fs.File, error) {
	n, about, err := f.find(name)
	if err != nil {
		return nil, err
	}
	if n.isDir() {
		entries, err := f.list(n)
		return &folder{about: about, rest: entries}, err
	}
	data, err := f.walker.blob(n.hash)
	if err != nil {
		return nil, err
	}
	if isLFSPointer(data) {
		return nil, errors.New(lfsProblem)
	}
	return &file{about: about, Reader: bytes.NewReader(data)}, nil
}

func (f files) describe(name string, n node) (about info, err error) {
	about = info{name: name, hash: n.hash.String(), mode: fs.ModeDir | 0o555}
	if !n.isDir() && n.mode != filemode.Submodule {
		about.mode = 0o444
		about.size, err = f.walker.size(n.hash)
	}
	return about, err
}

// list shows a link as what it leads to, unless that is nowhere or a folder
// above it, where a walk would never end.
func (f files) list(dir node) ([]fs.DirEntry, error) {
	entries, err := f.walker.entries(dir.hash)
	if err != nil {
		return nil, err
	}
	list := make([]fs.DirEntry, len(entries))
	for i, entry := range entries {
		about := info{name: entry.Name, hash: entry.Hash.String(), mode: fs.ModeSymlink | 0o444}
		n, err := f.walker.follow(dir, entry)
		if err == nil && n.path != "." && !strings.HasPrefix(dir.path+"/", n.path+"/") {
			about, err = f.describe(entry.Name, n)
		}
		if errors.Is(err, store.ErrMissing) {
			return nil, err
		}
		list[i] = fs.FileInfoToDirEntry(about)
	}
	slices.SortFunc(list, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return list, nil
}

type info struct {
	name, hash string
	mode       fs.FileMode
	size       int64
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return i.size }
func (i info) Mode() fs.FileMode  { return i.mode }
func (i info) ModTime() time.Time { return time.Time{} }
func (i info) IsDir() bool        { return i.mode.IsDir() }
func (i info) Sys() any           { return i.hash }

type file struct {
	about info
	*bytes.Reader
}

func (f *file) Stat() (fs.FileInfo, error) { return f.about, nil }
func (f *file) Close() error               { return nil }

type folder struct {
	about info
	rest  []fs.DirEntry
}

func (f *folder) Stat() (fs.FileInfo, error) { return f.about, nil }
func (f *folder) Close() error               { return nil }

func (f *folder) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: f.about.name, Err: errors.New("is a directory")}
}

func (f *folder) ReadDir(n int) ([]fs.DirEntry, error) {
	if n > 0 && len(f.rest) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(f.rest) {
		n = len(f.rest)
	}
	entries := f.rest[:n:n]
	f.rest = f.rest[n:]
	return entries, nil
}
