package chart

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// Newer is how a request's version compares with those that its repository has.
type Newer struct {
	// Chart is the chart's name or address, and Repo its repository's. Neither has credentials.
	Chart string `json:"chart"`
	Repo  string `json:"repo,omitempty"`
	// Version is the version, range or tag that is asked for.
	Version string `json:"version,omitempty"`
	// InRange is the newest version that the range allows, if it allows an older one too, which
	// a cluster may have kept. For an exact version, the range is that of the caret.
	InRange string `json:"inRange,omitempty"`
	// Beyond is the newest stable version, if that is above the range.
	Beyond string `json:"beyond,omitempty"`
	// Skipped says why there is nothing to compare.
	Skipped string `json:"skipped,omitempty"`
}

// Newer asks a chart's repository or registry for its versions, even if the chart
// is bundled or cached. It downloads no chart. With an error, the result still names the chart.
func (s *Store) Newer(ctx context.Context, request Request) (Newer, error) {
	if request.Content != "" {
		return Newer{Chart: "chartContent", Skipped: "the HelmChart holds the chart"}, nil
	}
	ref, err := parseReference(request)
	if err != nil {
		return Newer{}, err
	}
	n := ref.describe()
	if n.Skipped != "" {
		return n, nil
	}
	versions, err := s.versions(ctx, ref)
	if err == nil {
		n.InRange, n.Beyond, err = newerThan(n.Version, versions)
	}
	if err != nil {
		err = fmt.Errorf("list the versions of %s: %w", strings.TrimSuffix(n.Chart+" in "+n.Repo, " in "), err)
	}
	return n, err
}

// describe gives what a reference says of itself.
func (ref *reference) describe() Newer {
	n := Newer{Chart: ref.name, Version: ref.Version}
	switch ref.kind {
	case staticChart:
		return Newer{Chart: path.Join("/static", ref.path), Skipped: "the chart is a local file or folder"}
	case atURL:
		return Newer{Chart: display(ref.url), Skipped: "the address is that of one archive"}
	case staticRepository:
		n.Repo = path.Join("/static", ref.path)
	case inRepository:
		n.Repo = display(ref.url)
	case inRegistry:
		name, tag, digest := ref.registryPath()
		n.Chart, n.Version = "oci://"+ref.url.Host+"/"+name, cmp.Or(strings.ReplaceAll(tag, "_", "+"), ref.Version)
		if n.Version == "" && digest != "" {
			n.Skipped = "it is named by its digest alone"
		} else if (tag != "" || isExact(n.Version)) && !isSemver(n.Version) {
			n.Skipped = "its tag is not a version"
		}
	}
	if n.Skipped == "" && (n.Version == "" || n.Version == "*") {
		n.Skipped = "it names no version"
	}
	return n
}

func (s *Store) versions(ctx context.Context, ref *reference) ([]string, error) {
	if ref.kind == staticRepository {
		return s.staticVersions(ref)
	}
	client, err := s.network.client(ref)
	if err != nil {
		return nil, err
	}
	if ref.kind == inRegistry {
		repository, err := openRegistry(client, ref)
		if err != nil {
			return nil, err
		}
		versions, err := taggedVersions(ctx, repository, "")
		if err != nil {
			return nil, explainRegistry(err)
		}
		return versions, nil
	}
	listed := s.indexes.recent(ref)
	if listed == nil {
		listed, err = s.indexes.refresh(ctx, client, ref)
		if err != nil {
			return nil, err
		}
	}
	_, versions, err := listedVersions(listed.Charts, ref.name)
	return versions, err
}

func (s *Store) staticVersions(ref *reference) (versions []string, err error) {
	if _, err := s.chooseStatic(ref); err != nil {
		return nil, err
	}
	charts, _ := s.catalog.Charts(ref.path) // chooseStatic has reported the faults that matter.
	for _, found := range charts {
		if found.Metadata.Name == ref.name {
			versions = append(versions, found.Metadata.Version)
		}
	}
	return versions, nil
}

// newerThan gives the InRange and Beyond of a version or a range. It fails where an install would.
func newerThan(wanted string, versions []string) (inRange, beyond string, err error) {
	newest, err := chooseVersion(versions, wanted)
	if err != nil {
		return "", "", err
	}
	if isExact(wanted) {
		if compatible, err := chooseVersion(versions, "^"+newest); err == nil && isOlder(newest, compatible) {
			inRange, newest = compatible, compatible
		}
	} else if allowsOlder(wanted, versions, newest) {
		inRange = newest
	}
	if stable, err := chooseVersion(versions, ""); err == nil && isOlder(newest, stable) {
		beyond = stable
	}
	return inRange, beyond, nil
}

func allowsOlder(wanted string, versions []string, than string) bool {
	allowed, err := semver.NewConstraint(wanted)
	return err == nil && slices.ContainsFunc(versions, func(text string) bool {
		version, err := semver.NewVersion(text)
		return err == nil && allowed.Check(version) && isOlder(text, than)
	})
}
