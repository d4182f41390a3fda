package static

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
)

// Dependency is a chart that a chart directory needs, and does not have in its charts/ folder.
type Dependency struct{ Name, Version, Repository string }

// lacking gives the dependencies to fetch for a packed directory: those whose version Chart.lock
// or Chart.yaml fixes, and those in the source. The renderer reports any other.
func lacking(data []byte) ([]Dependency, error) {
	loaded, err := loader.LoadArchive(bytes.NewReader(data))
	if err != nil {
		return nil, nil //nolint:nilerr // The renderer says what is wrong with the chart.
	}
	var needed []Dependency
	for _, wanted := range loaded.Metadata.Dependencies {
		if wanted.Repository == "" || slices.ContainsFunc(loaded.Dependencies(), func(c *chart.Chart) bool { return c.Name() == wanted.Name }) {
			continue
		}
		dependency := Dependency{wanted.Name, wanted.Version, wanted.Repository}
		_, inexact := semver.StrictNewVersion(strings.TrimPrefix(wanted.Version, "v"))
		switch {
		case strings.HasPrefix(wanted.Repository, "file://"):
		case loaded.Lock != nil:
			at := slices.IndexFunc(loaded.Lock.Dependencies, func(locked *chart.Dependency) bool { return satisfies(locked, wanted) })
			if at < 0 {
				return nil, fmt.Errorf("its Chart.lock has no %s %s; run `helm dependency update`, and keep the new Chart.lock",
					wanted.Name, wanted.Version)
			}
			// The lock has the address where Chart.yaml has a repository's alias.
			dependency.Version, dependency.Repository = loaded.Lock.Dependencies[at].Version, loaded.Lock.Dependencies[at].Repository
		case inexact != nil:
			continue
		}
		if !slices.Contains(needed, dependency) {
			needed = append(needed, dependency)
		}
	}
	return needed, nil
}

func satisfies(locked, wanted *chart.Dependency) bool {
	if locked == nil || locked.Name != wanted.Name {
		return false
	}
	if strings.Contains(wanted.Repository, "://") && strings.TrimRight(locked.Repository, "/") != strings.TrimRight(wanted.Repository, "/") {
		return false
	}
	version, versionErr := semver.NewVersion(locked.Version)
	allowed, rangeErr := semver.NewConstraint(wanted.Version)
	return wanted.Version == "" || versionErr == nil && rangeErr == nil && allowed.Check(version)
}

// WithSubcharts adds archives to the charts/ folder of a packed directory.
func WithSubcharts(packed []byte, subcharts [][]byte) ([]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	var buffer bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&buffer, gzip.NoCompression)
	if err != nil {
		return nil, err
	}
	from, to := tar.NewReader(unzipped), tar.NewWriter(zipped)
	add := func(header *tar.Header, content io.Reader) error {
		if err := to.WriteHeader(header); err != nil {
			return err
		}
		_, err := io.CopyN(to, content, header.Size)
		return err
	}
	for {
		header, err := from.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if err := add(header, from); err != nil {
			return nil, err
		}
	}
	for i, data := range subcharts {
		name := fmt.Sprintf("chart/charts/dependency-%d.tgz", i)
		if err := add(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(data)), ModTime: time.Unix(0, 0)}, bytes.NewReader(data)); err != nil {
			return nil, err
		}
	}
	err = errors.Join(to.Close(), zipped.Close())
	return buffer.Bytes(), err
}
