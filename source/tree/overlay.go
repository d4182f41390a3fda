package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"keelson.io/keelson/source/snapshot"
)

// findOverlay returns the path of the kustomization that Options.Overlay names, if it names one.
func (p *pass) findOverlay(l layout) (string, error) {
	if p.options.Overlay == "" {
		return "", nil
	}
	folder := path.Clean(p.options.Overlay)
	if isKustomization(folder) {
		folder = folderOf(folder)
	}
	if l.kustomizations[folder] == "" {
		return "", snapshot.Fault{File: folder, Cause: "the overlay has no kustomization.yaml",
			Hint: "restore it, or give --overlay its folder, starting from the source's root"}
	}
	return l.kustomizations[folder], nil
}

// underOverlay makes one kustomization the root, of which all else is at most an input.
func (p *pass) underOverlay(u unit, overlay string) unit {
	if u.path == overlay {
		return p.classify(u.path, layout{kustomizations: map[string]string{folderOf(overlay): overlay}})
	}
	u.kustomizeInput = true
	if u.state == "" || u.state == snapshot.Writing {
		u.state = snapshot.Untargeted
	}
	return u
}

func isAbove(name string) bool { return name == ".." || strings.HasPrefix(name, "../") }

// fromTop turns a path from the top of the repository into one from the root.
func (p *pass) fromTop(name string) string {
	route, _ := filepath.Rel(path.Join("/", p.Prefix), "/"+name) // Rel can't fail on two absolute paths.
	return route
}

// entry returns the file at a path, which may lead above the root, or nil.
func (p *pass) entry(name string) *Entry {
	if !isAbove(name) || p.Repository == nil {
		return p.find(name)
	}
	info, err := fs.Stat(p.Repository, path.Join(p.Prefix, name))
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && info.IsDir():
		return nil
	case err != nil:
		return &Entry{Path: name, Problem: asFault(name, err).Cause}
	}
	id, _ := info.Sys().(string) // With no ID, the file is read each time.
	return &Entry{Path: name, ID: id, Size: info.Size()}
}

// content reads a file that entry has returned.
func (p *pass) content(name string) ([]byte, error) {
	if isAbove(name) {
		return fs.ReadFile(p.Repository, path.Join(p.Prefix, name))
	}
	return p.Read(name)
}

// list returns the sorted paths of all the files below a folder.
func (p *pass) list(folder string) (names []string, err error) {
	if isAbove(folder) && p.Repository != nil {
		err = fs.WalkDir(p.Repository, path.Join(p.Prefix, folder), func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				names = append(names, p.fromTop(name))
			}
			return err
		})
		return names, err
	}
	prefix := strings.TrimPrefix(folder+"/", "./")
	for _, unknown := range p.Unknown {
		if strings.HasPrefix(unknown+"/", prefix) {
			return nil, fmt.Errorf("%s can't be read", unknown)
		}
	}
	for i := range p.Entries {
		if name := p.Entries[i].Path; strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	return names, nil
}
