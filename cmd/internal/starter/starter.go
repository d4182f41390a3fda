// Package starter holds the files that keelson init writes.
package starter

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

//go:embed directory fleet
var files embed.FS

// Write copies the starter files into dir, and returns their paths. A fleet gets a directory's and more.
func Write(dir string, fleet bool) (written []string, err error) {
	names, err := list(fleet)
	if err != nil {
		return nil, err
	}
	target := func(name string) string {
		_, path, _ := strings.Cut(name, "/")
		return filepath.Join(dir, path)
	}
	for _, name := range names {
		if _, err := os.Lstat(target(name)); err == nil {
			return nil, fmt.Errorf("%s exists, so nothing was written; name another folder", target(name))
		}
	}
	for _, name := range names {
		if err := copyFile(name, target(name)); err != nil {
			return written, err
		}
		written = append(written, target(name))
	}
	return written, nil
}

// list has a chart's Chart.yaml before its other files, which a daemon would otherwise take for manifests.
func list(fleet bool) (names []string, err error) {
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && (fleet || !strings.HasPrefix(name, "fleet/")) {
			names = append(names, name)
		}
		return err
	})
	return names, err
}

func copyFile(name, to string) error {
	content, err := files.ReadFile(name)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil { //nolint:gosec // The files hold no secret.
		return err
	}
	return os.WriteFile(to, content, 0o644) //nolint:gosec // As above.
}
