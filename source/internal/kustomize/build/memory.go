package build

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"

	"sigs.k8s.io/kustomize/kyaml/filesys"
)

var variantMark = regexp.MustCompile(`⁅\d+⁆`)

// Variant names a folder that has the files of another, but a kustomization of its own.
// A base needs one for each namespace that its overlays hand down to its charts.
func Variant(folder string, number int) string { return fmt.Sprintf("%s⁅%d⁆", folder, number) }

// memory is the gathered files as kustomize's file system. The library's own
// refuses many ordinary file names, and serves only for what is never called.
type memory struct {
	filesys.FileSystem
	files   map[string][]byte
	folders map[string]bool
}

func newMemory(files map[string][]byte) *memory {
	m := &memory{filesys.MakeFsInMemory(), map[string][]byte{}, map[string]bool{"/": true}}
	for name, data := range files {
		m.files["/"+name] = data
		for folder := path.Dir("/" + name); !m.folders[folder]; folder = path.Dir(folder) {
			m.folders[folder] = true
		}
	}
	return m
}

// resolve leads a path out of the variants that it passes through, unless it names a variant's own file.
func (m *memory) resolve(name string) string {
	name = path.Clean(name)
	if _, isFile := m.files[name]; isFile {
		return name
	}
	return path.Join(variantMark.ReplaceAllString(path.Dir(name), ""), path.Base(name))
}

func (m *memory) IsDir(name string) bool { return m.folders[m.resolve(name)] }

func (m *memory) Exists(name string) bool {
	_, isFile := m.files[m.resolve(name)]
	return isFile || m.IsDir(name)
}

func (m *memory) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	name = m.resolve(name)
	switch {
	case m.IsDir(name):
		return filesys.ConfirmedDir(name), "", nil
	case m.Exists(name):
		return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
	}
	return "", "", fmt.Errorf("'%s': %w", name, fs.ErrNotExist)
}

func (m *memory) ReadFile(name string) ([]byte, error) {
	if data, ok := m.files[m.resolve(name)]; ok {
		return data, nil
	}
	return nil, fmt.Errorf("'%s' is not a file", name)
}
