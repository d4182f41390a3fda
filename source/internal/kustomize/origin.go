package kustomize

import (
	"errors"
	"io/fs"
	"path"
	"strings"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/manifest"
	"keelson.io/keelson/source/snapshot"
)

// origin is where files come from: the source, or one thing that was fetched.
type origin struct {
	// root is the folder that holds the origin's files in the build.
	root string
	read func(name string) ([]byte, error)
	list func(folder string) ([]string, error)
	// closed says that the source may have moved on, and can be asked nothing new.
	closed bool

	// The rest is unset for the source.

	address Address
	// entry is the file or folder that the address names.
	entry string
	// namedBy and namedAt are the file and the place that first named the address.
	namedBy scope
	namedAt document.Position
}

// newSourceOrigin asks the source each question once, so that a second gathering does not reach it.
func newSourceOrigin(input Input) *origin {
	o := &origin{root: "."}
	o.read, o.list = remembering(o, input.Read), remembering(o, input.List)
	return o
}

func remembering[T any](o *origin, ask func(string) (T, error)) func(string) (T, error) {
	type answer struct {
		value T
		err   error
	}
	answers := map[string]answer{}
	return func(question string) (T, error) {
		known, ok := answers[question]
		if !ok && o.closed {
			return known.value, snapshot.Fault{Cause: "only a remote configuration names it", Hint: "copy that configuration into the source"}
		}
		if !ok {
			known.value, known.err = ask(question)
			answers[question] = known
		}
		return known.value, known.err
	}
}

func newRemoteOrigin(root string, files fs.FS) *origin {
	inside := func(name string) string { return path.Join(".", strings.TrimPrefix(name, root)) }
	read := func(name string) ([]byte, error) {
		info, err := fs.Stat(files, inside(name))
		switch {
		case err != nil:
			return nil, err
		case info.IsDir():
			return nil, fs.ErrNotExist
		case info.Size() > manifest.MaxFileSize:
			return nil, manifest.TooLarge(name)
		}
		return fs.ReadFile(files, inside(name))
	}
	list := func(folder string) (names []string, err error) {
		err = fs.WalkDir(files, inside(folder), func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				names = append(names, path.Join(root, name))
			}
			return err
		})
		return names, err
	}
	return &origin{root: root, read: read, list: list}
}

func (o *origin) isRemote() bool { return o.namedBy.origin != nil }

func (o *origin) holds(name string) bool {
	if o.isRemote() {
		return name == o.root || strings.HasPrefix(name, o.root+"/")
	}
	return name != ".." && !strings.HasPrefix(name, "../")
}

// scope is a file, and what the paths in it are taken to mean.
type scope struct {
	origin *origin
	file   string
	// folder is the kustomization's, from which paths start.
	folder string
	// namespace is the nearest that a kustomization sets, and the default for charts.
	namespace string
}

func (s scope) in(file string) scope {
	s.file = file
	return s
}

// place gives a fault its file. One in a remote file is put where the source names that remote.
func (s scope) place(fault snapshot.Fault) snapshot.Fault {
	fault.File = s.file
	o := s.origin
	if !o.isRemote() {
		return fault
	}
	inner := snapshot.Fault{File: o.address.String(), Line: fault.Line, Cause: fault.Cause}
	if s.file != o.entry {
		inner.File += ": " + strings.TrimPrefix(s.file, o.root+"/")
	}
	outer := o.namedAt.Fault(fault.Hint, "%s", inner.Error())
	outer.Warning, outer.Advice = fault.Warning, fault.Advice
	return o.namedBy.place(outer)
}

func asFault(err error) snapshot.Fault {
	fault, ok := errors.AsType[snapshot.Fault](err)
	if !ok {
		fault.Cause = err.Error()
	}
	return fault
}
