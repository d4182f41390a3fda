package bases

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"keelson.io/keelson/source/internal/atomicfile"
	"keelson.io/keelson/source/internal/kustomize"
)

// label says what a copy is of. It is the comment of the copy's zip file.
type label struct {
	// Address is for people, and has no credentials.
	Address string `json:"address"`
	Entry   string `json:"entry,omitempty"`
	Pin     string `json:"pin"`
	Retry   string `json:"retry,omitempty"`
}

// keptCopy holds the files that a build read from one remote, and no others, or the git objects of those.
type keptCopy struct {
	label
	files fs.FS
}

func (c *keptCopy) fetched() *kustomize.Fetched {
	if c == nil {
		return nil
	}
	return &kustomize.Fetched{Files: c.files, Entry: c.Entry, Pin: c.Pin, Release: releaseNothing}
}

// readCopy gives nil if there is no such file.
func readCopy(name string) (*keptCopy, error) {
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	c, err := parseCopy(data)
	if err != nil {
		return nil, damaged(name, err)
	}
	return c, nil
}

func damaged(name string, err error) error {
	return fmt.Errorf("%s is damaged (%w); copy it again, or run `keelson bundle`", name, err)
}

func parseCopy(data []byte) (*keptCopy, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	// Reading a file to its end checks its sum.
	for _, file := range archive.File {
		content, err := file.Open()
		if err != nil {
			return nil, err
		}
		_, err = io.Copy(io.Discard, content)
		if err := errors.Join(err, content.Close()); err != nil {
			return nil, err
		}
	}
	c := &keptCopy{files: archive}
	return c, json.Unmarshal([]byte(archive.Comment), &c.label)
}

func writeCopy(name string, l label, files map[string][]byte, mode fs.FileMode) error {
	if name == "" {
		return errors.New("there is no directory for it")
	}
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	for _, file := range slices.Sorted(maps.Keys(files)) {
		content, err := archive.Create(file)
		if err == nil {
			_, err = content.Write(files[file])
		}
		if err != nil {
			return err
		}
	}
	comment, err := json.Marshal(l)
	if err := errors.Join(err, archive.SetComment(string(comment)), archive.Close()); err != nil {
		return err
	}
	return atomicfile.Write(name, buffer.Bytes(), mode)
}

// recorder notes each file that is read whole.
type recorder struct {
	fs.FS
	read map[string][]byte
}

func (r *recorder) Stat(name string) (fs.FileInfo, error) { return fs.Stat(r.FS, name) }

func (r *recorder) ReadFile(name string) ([]byte, error) {
	data, err := fs.ReadFile(r.FS, name)
	if err == nil {
		r.read[name] = data
	}
	return data, err
}
