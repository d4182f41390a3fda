// Package tgz checks that bytes are a chart archive within the limits, without
// unpacking them into memory.
package tgz

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/klauspost/compress/gzip"
	"helm.sh/helm/v3/pkg/chart"
	"sigs.k8s.io/yaml"
)

// Limits on one chart. The unpacked ones count its subcharts too.
const (
	MaxBytes         = 64 << 20
	MaxUnpackedBytes = 128 << 20
	MaxFiles         = 50_000
	maxNesting       = 16
	maxMetadataBytes = 1 << 20
)

// Errors for input past a limit.
var (
	ErrTooLarge     = fmt.Errorf("the chart archive is larger than the limit of %d MiB", MaxBytes>>20)
	ErrTooManyFiles = fmt.Errorf("the chart has more files than the limit of %d", MaxFiles)
	errUnpacked     = fmt.Errorf("the unpacked chart is larger than the limit of %d MiB", MaxUnpackedBytes>>20)
	errNesting      = fmt.Errorf("subchart archives are nested deeper than the limit of %d", maxNesting)
)

// Digest returns "sha256:" and the hex digest of data.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return "sha256:" + hex.EncodeToString(sum[:])
}

// Read reads an archive whose size is known, or negative, up to MaxBytes.
func Read(r io.Reader, size int64) ([]byte, error) {
	if size > MaxBytes {
		return nil, ErrTooLarge
	}
	buffer := bytes.NewBuffer(make([]byte, 0, max(size, 0)+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(r, MaxBytes+1)); err != nil {
		return nil, err
	}
	if buffer.Len() > MaxBytes {
		return nil, ErrTooLarge
	}
	return buffer.Bytes(), nil
}

// Inspect reads the whole archive and returns its Chart.yaml.
func Inspect(data []byte) (*chart.Metadata, error) {
	if len(data) > MaxBytes {
		return nil, ErrTooLarge
	}
	if !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		return nil, notGzip(data)
	}
	var s scan
	switch err := s.archive(bytes.NewReader(data), 0); {
	case errors.Is(err, errUnpacked), errors.Is(err, errNesting), errors.Is(err, ErrTooManyFiles):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("the chart archive is damaged or incomplete (%w); copy or package it again", err)
	case s.chartFile == nil:
		return nil, errors.New("the archive has no Chart.yaml in its top folder; make it with `helm package`")
	}
	metadata := new(chart.Metadata)
	if err := yaml.Unmarshal(s.chartFile, metadata); err != nil {
		return nil, fmt.Errorf("the chart's Chart.yaml is not valid: %w", err)
	}
	if metadata.APIVersion == "" {
		metadata.APIVersion = chart.APIVersionV1
	}
	if err := metadata.Validate(); err != nil {
		return nil, fmt.Errorf("the chart's Chart.yaml is not valid: %w", err)
	}
	return metadata, nil
}

func notGzip(data []byte) error {
	switch start := bytes.TrimSpace(data[:min(len(data), 64)]); {
	case len(data) == 0:
		return errors.New("not a chart archive: it is empty")
	case bytes.HasPrefix(start, []byte("version https://git-lfs")):
		return errors.New("not a chart archive but a Git LFS pointer, which is not supported; commit the archive itself")
	case bytes.HasPrefix(start, []byte("<")):
		return errors.New("not a chart archive but a web page; use the address of the .tgz file itself")
	}
	return errors.New("not a chart archive; make one with `helm package`")
}

type scan struct {
	unpacked  int64
	files     int
	chartFile []byte
}

func (s *scan) archive(r io.Reader, depth int) error {
	if depth > maxNesting {
		return errNesting
	}
	unzipped, err := gzip.NewReader(r)
	if err != nil {
		return err
	}
	counted := &countingReader{unzipped, &s.unpacked}
	entries := tar.NewReader(counted)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			// The checksum is at the very end. Padding may follow it.
			_, err = io.Copy(io.Discard, counted)
			if errors.Is(err, gzip.ErrHeader) {
				return nil
			}
			return err
		}
		if err != nil {
			return err
		}
		s.files++
		if s.files > MaxFiles {
			return ErrTooManyFiles
		}
		if header.Size > MaxUnpackedBytes-s.unpacked {
			return errUnpacked
		}
		_, name, _ := strings.Cut(strings.ReplaceAll(header.Name, `\`, "/"), "/")
		name = path.Clean(name)
		switch {
		case header.Typeflag != tar.TypeReg:
		case depth == 0 && name == "Chart.yaml":
			if header.Size > maxMetadataBytes {
				return fmt.Errorf("its Chart.yaml is larger than the limit of %d MiB", maxMetadataBytes>>20)
			}
			s.chartFile, err = io.ReadAll(entries)
		case isSubchart(name):
			err = s.archive(entries, depth+1)
		}
		if err != nil {
			return err
		}
	}
}

// isSubchart reports whether Helm unpacks the file: charts/a.tgz, or the same
// below charts/b/, but no name that starts with "_" or ".".
func isSubchart(name string) bool {
	rest, ok := strings.CutPrefix(name, "charts/")
	if !ok || strings.IndexAny(rest, "_.") == 0 {
		return false
	}
	if _, inner, nested := strings.Cut(rest, "/"); nested {
		return isSubchart(inner)
	}
	return path.Ext(rest) == ".tgz"
}

type countingReader struct {
	io.Reader
	total *int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	*c.total += int64(n)
	if *c.total > MaxUnpackedBytes {
		return 0, errUnpacked
	}
	return n, err
}
