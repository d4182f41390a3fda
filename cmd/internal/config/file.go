package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/yamlfile"
)

const maxFileSize = 1 << 20

// readFiles merges the config file and its drop-ins.
func (s *Settings) readFiles(flags *pflag.FlagSet) (merged *table, errs []error) {
	merged = &table{top: true}
	paths, err := s.configPaths()
	if err != nil {
		return merged, []error{err}
	}
	for _, path := range paths {
		documents, err := parseFile(path)
		if err != nil {
			errs = append(errs, err)
		}
		for _, document := range documents {
			errs = append(errs, merged.merge(located{path, document}, flags)...)
		}
	}
	s.Files = paths
	return merged, errs
}

// configPaths lists the files in the order in which they are read.
func (s *Settings) configPaths() (paths []string, err error) {
	main := cmp.Or(s.Config, s.root+defaultFile)
	if main == os.DevNull {
		return nil, nil
	}
	dropIns, err := os.ReadDir(main + ".d")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, unreadable(main+".d", err)
	}
	if _, err := os.Lstat(main); !errors.Is(err, fs.ErrNotExist) {
		paths = append(paths, main)
	} else if slip := strings.TrimSuffix(main, ".yaml") + ".yml"; exists(slip) {
		return nil, fmt.Errorf("%s is not read; rename it to %s", slip, filepath.Base(main))
	} else if s.Config != "" && len(dropIns) == 0 {
		return nil, fmt.Errorf("%s names %s, which does not exist", s.origins.of("config"), main)
	}
	for _, entry := range dropIns {
		extension := strings.ToLower(filepath.Ext(entry.Name()))
		if !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && (extension == ".yaml" || extension == ".yml") {
			paths = append(paths, filepath.Join(main+".d", entry.Name()))
		}
	}
	return paths, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func unreadable(path string, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%s: permission denied; use sudo, or --config %s to do without it", path, os.DevNull)
	}
	return fmt.Errorf("read the config: %w", err)
}

func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, unreadable(path, err)
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s: a config file may have up to 1 MiB", path)
	}
	return data, nil
}

// notASetting matches a line in the form of a flag, a variable or an INI file.
var notASetting = regexp.MustCompile(`(?m)^(--)?\w[\w+-]*( *=|:[^\s\x{a0}]| +[^\s:])`)

// parseFile returns the top node of each document that is not empty.
func parseFile(path string) ([]*yaml.Node, error) {
	data, err := readLimited(path)
	if err != nil {
		return nil, err
	}
	documents, fault := yamlfile.Parse(data)
	if fault == nil {
		return documents, nil
	}
	// The parser may notice such a line only on the next one.
	if at := notASetting.FindIndex(data); at != nil {
		line := 1 + bytes.Count(data[:at[0]], []byte("\n"))
		if line == fault.Line || line == fault.Line-1 {
			fault = &snapshot.Fault{Line: line, Cause: "write each setting as key: value"}
		}
	}
	fault.File = path
	return nil, *fault
}
