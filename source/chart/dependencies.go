package chart

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"keelson.io/keelson/source/chart/internal/static"
	"keelson.io/keelson/source/chart/internal/tgz"
)

// maxDependencies bounds the charts that one chart directory draws in, and so ends a circle of them.
const maxDependencies = 200

// ErrNotCached is a chart, or a dependency of one, that only the network has.
var ErrNotCached = errors.New("the chart is neither local, bundled nor cached")

// assembly puts together one local chart and the dependencies that it lacks.
type assembly struct {
	store *Store
	ref   *reference
	// fetch gets a remote dependency. Without it, only the digest is worked out.
	fetch func(Request) (*Archive, error)
	count int
}

// chart gives the chart at name. Its digest covers all that comes from the source, where Chart.lock
// stands for the remote dependencies, so the digest is known with no network.
func (a *assembly) chart(name string) (*Archive, error) {
	found, data, err := a.store.catalog.Find(a.ref.source, name, a.fetch != nil)
	if err != nil {
		return nil, a.store.explainLocal(a.ref.source, name, err)
	}
	archive := &Archive{Name: found.Metadata.Name, Version: found.Metadata.Version, Digest: found.Digest, Data: data}
	if found.LockErr != nil {
		return nil, a.store.explainLocal(a.ref.source, name, found.LockErr)
	}
	var subcharts [][]byte
	for _, dependency := range found.Lacking {
		a.count++
		if a.count > maxDependencies {
			return nil, fmt.Errorf("the chart has more dependencies than the limit of %d; see if some depend on each other", maxDependencies)
		}
		var subchart *Archive
		relative, inSource := strings.CutPrefix(dependency.Repository, "file://")
		switch folder := path.Join(found.Folder, relative); {
		case inSource && (path.IsAbs(relative) || !fs.ValidPath(folder)):
			return nil, fmt.Errorf("/static/%s: its dependency %s is outside the source; move it in", name, dependency.Name)
		case inSource:
			subchart, err = a.chart(folder)
			if err != nil {
				return nil, err
			}
			archive.Digest = tgz.Digest([]byte(archive.Digest + subchart.Digest))
		case a.fetch == nil:
			continue
		default:
			subchart, err = a.fetch(a.requestFor(dependency))
			if err != nil {
				return nil, fmt.Errorf("/static/%s: its dependency %s %s: %w", name, dependency.Name, dependency.Version, err)
			}
		}
		subcharts = append(subcharts, subchart.Data)
	}
	if a.fetch == nil || len(subcharts) == 0 {
		return archive, nil
	}
	archive.Data, err = static.WithSubcharts(data, subcharts)
	if err == nil {
		_, err = tgz.Inspect(archive.Data) // The limits hold for the whole.
	}
	return archive, err
}

// requestFor keeps the HelmChart's login from the hosts that a chart's files name, unless it is to be passed on.
func (a *assembly) requestFor(dependency static.Dependency) Request {
	request := a.ref.Request
	request.Chart, request.Repo, request.Version, request.Pin = dependency.Name, dependency.Repository, dependency.Version, Pin{}
	if strings.HasPrefix(dependency.Repository, "oci://") {
		request.Chart, request.Repo = strings.TrimRight(dependency.Repository, "/")+"/"+dependency.Name, ""
	}
	if !request.PassCredentials {
		request.dropLogin()
	}
	return request
}

// dependency gets a remote dependency. Its version is exact, so a cached copy will do.
func (s *Store) dependency(ctx context.Context, request Request) (*Archive, error) {
	ref, err := parseReference(request)
	if err != nil {
		return nil, err
	}
	if ref.url == nil {
		return nil, errors.New("its repository is no https, http, oci or file address")
	}
	if _, bundled, err := s.bundle.find(ref); bundled || err != nil {
		return s.Get(ctx, request)
	}
	if archive := s.Cached(request); archive != nil {
		return archive, nil
	}
	if request.Offline {
		return nil, ErrNotCached
	}
	return s.remote(ctx, ref)
}
