package static

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/ignore"

	"keelson.io/keelson/source/chart/internal/tgz"
)

const (
	maxLinks       = 40
	maxFolderDepth = 64
)

// member is one file of a chart directory.
type member struct {
	// name is the path in the chart, and real the path in the tree with links resolved.
	name, real string
	info       fs.FileInfo
}

// Pack archives the chart directory dir of tree. The same files always give
// the same bytes. A symlink may lead anywhere in tree, but not out of it.
func Pack(tree fs.FS, dir string) ([]byte, error) {
	members, err := listChart(tree, dir)
	if err != nil {
		return nil, err
	}
	return pack(tree, members)
}

func pack(tree fs.FS, members []member) ([]byte, error) {
	var buffer bytes.Buffer
	// Compressed output may change with Go's version, and with it the digest.
	zipped, err := gzip.NewWriterLevel(&buffer, gzip.NoCompression)
	if err != nil {
		return nil, err
	}
	entries := tar.NewWriter(zipped)
	for _, m := range members {
		if int64(buffer.Len())+m.info.Size() > tgz.MaxBytes {
			return nil, tgz.ErrTooLarge
		}
		data, err := fs.ReadFile(tree, m.real)
		if err != nil {
			return nil, err
		}
		header := &tar.Header{Name: "chart/" + m.name, Mode: 0o644, Size: int64(len(data)), ModTime: time.Unix(0, 0)}
		if err := entries.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := entries.Write(data); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(entries.Close(), zipped.Close()); err != nil {
		return nil, err
	}
	return buffer.Bytes(), nil
}

// listChart returns the files that `helm package` would take from dir.
func listChart(tree fs.FS, dir string) ([]member, error) {
	dir, err := resolve(tree, ".", dir)
	if err != nil {
		return nil, err
	}
	if !isChartDir(tree, dir) {
		return nil, errors.New("the folder has no Chart.yaml; name a chart's own folder, or a .tgz file")
	}
	rules, err := readIgnoreRules(tree, dir)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ignore.HelmIgnore, err)
	}
	w := walk{tree: tree, rules: rules}
	if err := w.folder("", dir); err != nil {
		return nil, err
	}
	return w.members, nil
}

func isChartDir(tree fs.FS, dir string) bool {
	_, err := fs.Lstat(tree, path.Join(dir, "Chart.yaml"))
	return err == nil
}

func readIgnoreRules(tree fs.FS, dir string) (*ignore.Rules, error) {
	var text []byte
	file, err := resolve(tree, dir, ignore.HelmIgnore)
	if err == nil {
		text, err = fs.ReadFile(tree, file)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	rules, err := ignore.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	rules.AddDefaults()
	return rules, nil
}

type walk struct {
	tree    fs.FS
	rules   *ignore.Rules
	seen    int
	members []member
}

func (w *walk) folder(name, location string) error {
	if strings.Count(name, "/") > maxFolderDepth {
		return fmt.Errorf("folders are nested deeper than the limit of %d; look for a symlink that leads back to %s", maxFolderDepth, location)
	}
	entries, err := fs.ReadDir(w.tree, location)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		w.seen++
		if w.seen > tgz.MaxFiles {
			return tgz.ErrTooManyFiles
		}
		// "..data" and its like are the insides of a ConfigMap volume.
		if entry.Name() == ".git" || strings.HasPrefix(entry.Name(), "..") {
			continue
		}
		m := member{name: path.Join(name, entry.Name()), real: path.Join(location, entry.Name())}
		m.info, err = entry.Info()
		if err != nil {
			return err
		}
		if w.rules.Ignore(m.name, m.info) {
			continue
		}
		if entry.Type()&fs.ModeSymlink != 0 {
			m.real, err = resolve(w.tree, location, entry.Name())
			if err == nil {
				m.info, err = fs.Stat(w.tree, m.real)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
		}
		switch {
		case w.rules.Ignore(m.name, m.info):
		case m.info.IsDir():
			if err := w.folder(m.name, m.real); err != nil {
				return err
			}
		case m.info.Mode().IsRegular():
			w.members = append(w.members, m)
		default:
			return fmt.Errorf("%s is not a regular file; remove it or list it in %s", m.name, ignore.HelmIgnore)
		}
	}
	return nil
}

var errLeavesTree = errors.New("a symlink leads out of the source; make it a relative link within it, or copy the file in")

// resolve returns the path of name, relative to the link-free folder from,
// with every symlink followed inside tree.
func resolve(tree fs.FS, from, name string) (string, error) {
	pending := strings.Split(name, "/")
	for links := 0; len(pending) > 0; {
		next := path.Join(from, pending[0])
		pending = pending[1:]
		if !fs.ValidPath(next) {
			return "", errLeavesTree
		}
		info, err := fs.Lstat(tree, next)
		if err != nil {
			return "", err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			from = next
			continue
		}
		links++
		if links > maxLinks {
			return "", errors.New("symlinks form a loop")
		}
		target, err := fs.ReadLink(tree, next)
		if err != nil {
			return "", err
		}
		if path.IsAbs(target) {
			return "", errLeavesTree
		}
		pending = append(strings.Split(target, "/"), pending...)
	}
	return from, nil
}
