package convert

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/kustomize"
	"keelson.io/keelson/source/internal/manifest"
	"keelson.io/keelson/source/snapshot"
)

// repository is the input. Its paths are relative to the root, with forward slashes.
type repository struct {
	root  string
	files *os.Root
	// documents caches each file's, as findings look up their lines there.
	documents map[string][]*document.Value
	// damaged has a fault of each of those files that has a part which doesn't parse.
	damaged map[string]snapshot.Fault
}

// openRepository finds the checkout that dir is in, as Flux's and Argo CD's paths start there.
func openRepository(dir string) (repo *repository, start string, err error) {
	dir, err = filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, "", err
	}
	root := dir
	for above := dir; above != filepath.Dir(above); above = filepath.Dir(above) {
		if exists(filepath.Join(above, ".git")) {
			root = above
			break
		}
	}
	files, err := os.OpenRoot(root)
	if err != nil {
		return nil, "", err
	}
	start, _ = relativeTo(root, dir)
	return &repository{root: root, files: files, documents: map[string][]*document.Value{}, damaged: map[string]snapshot.Fault{}}, start, nil
}

func (r *repository) close() { _ = r.files.Close() }

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// relativeTo gives name's path below root, and whether it is there once links are followed.
func relativeTo(root, name string) (string, bool) {
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	relative, err := filepath.Rel(root, name)
	return filepath.ToSlash(relative), err == nil && filepath.IsLocal(relative)
}

// inRepository cleans a path that an object gives, which can't lead above the root.
func inRepository(name string) string { return path.Join(".", path.Join("/", name)) }

func (r *repository) has(name string) bool {
	_, err := r.files.Stat(name)
	return err == nil
}

func (r *repository) read(name string) ([]byte, error) {
	if info, err := r.files.Stat(name); err == nil && (info.Size() > manifest.MaxFileSize || !info.Mode().IsRegular()) {
		return nil, fmt.Errorf("%s is not a regular file of at most 64 MB", name)
	}
	return r.files.ReadFile(name)
}

func (r *repository) hasKustomization(dir string) bool {
	return slices.ContainsFunc(kustomize.FileNames, func(name string) bool { return r.has(path.Join(dir, name)) })
}

func isManifestName(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name))
}

// walk visits the files and folders below dir, but for dot-folders and charts. visit says whether to enter a folder.
func (r *repository) walk(dir string, visit func(name string, isDir bool) (enter bool)) error {
	return fs.WalkDir(r.files.FS(), dir, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == dir && entry.IsDir():
			return err
		case !entry.IsDir():
			visit(name, false)
		case strings.HasPrefix(entry.Name(), ".") || r.has(path.Join(name, "Chart.yaml")) || !visit(name, true):
			return fs.SkipDir
		}
		return nil
	})
}

// documentsOf gives the documents of a file that parse.
func (r *repository) documentsOf(name string) []*document.Value {
	if _, cached := r.documents[name]; !cached {
		r.documents[name] = nil
		data, _ := r.read(name) // A build that needs the file says why it can't be read.
		text, fault := document.Decode(data)
		if fault != nil {
			r.damaged[name] = *fault
		}
		for d := range document.Read(text, false) {
			if i := slices.IndexFunc(d.Faults, func(f snapshot.Fault) bool { return !f.Warning }); i >= 0 {
				r.damaged[name] = d.Faults[i]
			}
			if d.Root != nil {
				r.documents[name] = append(r.documents[name], d.Root)
			}
		}
	}
	return r.documents[name]
}

// objectsOf gives a file's objects as they are written.
func (r *repository) objectsOf(name string) []*object {
	var objects []*object
	for _, d := range r.documentsOf(name) {
		o := &object{file: name}
		if json.Unmarshal(d.AppendJSON(nil), &o.Object) == nil && o.GetKind() != "" && o.GetAPIVersion() != "" {
			objects = append(objects, o)
		}
	}
	return objects
}

// objectsIn gives the objects of the files directly in a folder, as they are written.
func (r *repository) objectsIn(dir string) []*object {
	var objects []*object
	_ = r.walk(dir, func(name string, isDir bool) bool { // A folder that can't be read has been reported by then.
		if !isDir && isManifestName(name) && !slices.Contains(kustomize.FileNames, path.Base(name)) {
			objects = append(objects, r.objectsOf(name)...)
		}
		return false
	})
	return objects
}

// locate gives the file and line of an object, or of as much of the keys as its own file has.
func (r *repository) locate(o *object, keys ...string) (file string, line int) {
	if o.madeBy != nil {
		return r.locate(o.madeBy, slices.Concat([]string{"spec", "template"}, keys)...)
	}
	var found *document.Value
	for _, d := range r.documentsOf(o.file) {
		// A build may have added a prefix or a suffix to the name.
		name := d.Get("metadata").Get("name").Str()
		if d.Get("kind").Str() == o.GetKind() && (name == o.GetName() || found == nil && strings.Contains(o.GetName(), name)) {
			found = d
		}
	}
	if found == nil {
		return o.file, 0
	}
	line = int(found.Line)
	for _, key := range keys {
		i := slices.IndexFunc(found.All(), func(c document.Child) bool { return c.Key == key })
		if i < 0 {
			break
		}
		line = int(found.Children[i].KeyAt.Line)
		found = &found.Children[i].Value
	}
	return o.file, line
}
