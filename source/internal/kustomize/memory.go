package kustomize

import (
	"fmt"
	"io/fs"
	"path"

	"sigs.k8s.io/kustomize/kyaml/filesys"
)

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

func (m *memory) IsDir(name string) bool { return m.folders[path.Clean(name)] }

func (m *memory) Exists(name string) bool {
	_, isFile := m.files[path.Clean(name)]
	return isFile || m.IsDir(name)
}

func (m *memory) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	name = path.Clean(name)
	switch {
	case m.IsDir(name):
		return filesys.ConfirmedDir(name), "", nil
	case m.Exists(name):
		return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
	}
	return "", "", fmt.Errorf("'%s': %w", name, fs.ErrNotExist)
}

func (m *memory) ReadFile(name string) ([]byte, error) {
	if data, ok := m.files[path.Clean(name)]; ok {
		return data, nil
	}
	return nil, fmt.Errorf("'%s' is not a file", name)
}
