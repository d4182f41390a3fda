package server

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"keelson.io/keelson/source/chart/internal/static"
	"keelson.io/keelson/source/chart/internal/tgz"
)

const (
	archiveType = "application/gzip"
	indexFile   = "index.yaml"
)

// serveStatic answers with the first of: a file inside the static directory, a
// chart from anywhere in the catalog, a folder's index, a folder's names.
func (s *Server) serveStatic(w http.ResponseWriter, r *http.Request) {
	if !s.options.Anonymous && !hasToken(r, s.identity.currentToken()) {
		refuse(w)
		return
	}
	name := cmp.Or(strings.TrimSuffix(r.PathValue("path"), "/"), ".")
	if !fs.ValidPath(name) || name != "." && strings.Contains("/"+name, "/.") {
		http.NotFound(w, r)
		return
	}
	// A file that a browser opens must not act for this origin.
	w.Header().Set("Content-Security-Policy", "sandbox")
	file, info := s.openInside(name)
	if file != nil {
		defer func() { _ = file.Close() }() // The file was only read.
		if info.Mode().IsRegular() {
			serveFile(w, r, name, file, info)
			return
		}
	}
	if found, data, err := s.catalog.Read(name); err == nil {
		serveBytes(w, r, archiveType, found.Digest, bytes.NewReader(data))
		return
	}
	switch {
	case path.Base(name) == indexFile:
		s.serveIndex(w, r, path.Dir(name))
	case file != nil && info.IsDir():
		serveNames(w, r, file)
	default:
		http.NotFound(w, r)
	}
}

// openInside opens name if, with its symlinks followed, it is in the static directory.
func (s *Server) openInside(name string) (*os.File, fs.FileInfo) {
	if s.catalog.Dir() == "" {
		return nil, nil
	}
	dir, err := filepath.Abs(s.catalog.Dir())
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, nil
	}
	// os.Root alone would refuse an absolute link that stays inside.
	target, err := filepath.EvalSymlinks(filepath.Join(dir, name))
	if err == nil {
		target, err = filepath.Rel(dir, target)
	}
	if err != nil {
		return nil, nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, nil
	}
	// Without O_NONBLOCK, opening a named pipe waits for a writer.
	file, err := root.OpenFile(target, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Join(err, root.Close()) != nil {
		return nil, nil
	}
	info, err := file.Stat()
	if err != nil || s.identity.isSecret(info) {
		_ = file.Close() // Nothing was read or written.
		return nil, nil
	}
	return file, info
}

func serveFile(w http.ResponseWriter, r *http.Request, name string, file *os.File, info fs.FileInfo) {
	contentType := cmp.Or(mime.TypeByExtension(path.Ext(name)), "application/octet-stream")
	if strings.EqualFold(path.Ext(name), ".tgz") {
		contentType = archiveType
	}
	digest := ""
	if stamp := static.Stamp(info); stamp != "" {
		digest = tgz.Digest([]byte(stamp))
	}
	serveBytes(w, r, contentType, digest, file)
}

// serveBytes handles ranges and conditions. It gives no date, since a file can
// be replaced by one with the same or an older mtime.
func serveBytes(w http.ResponseWriter, r *http.Request, contentType, digest string, content io.ReadSeeker) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Cache-Control", "private, no-cache")
	if digest != "" {
		w.Header().Set("ETag", `"`+strings.TrimPrefix(digest, "sha256:")+`"`)
	}
	http.ServeContent(w, r, "", time.Time{}, content)
}

func serveNames(w http.ResponseWriter, r *http.Request, folder *os.File) {
	entries, err := folder.ReadDir(-1)
	if err != nil {
		http.Error(w, "the folder can't be read", http.StatusInternalServerError)
		return
	}
	var lines []string
	for _, entry := range entries {
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			lines = append(lines, entry.Name()+"/\n")
		default:
			lines = append(lines, entry.Name()+"\n")
		}
	}
	slices.Sort(lines)
	serveBytes(w, r, "text/plain; charset=utf-8", "", strings.NewReader(strings.Join(lines, "")))
}
