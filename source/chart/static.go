package chart

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"keelson.io/keelson/source/chart/internal/static"
)

// localPath returns where below /static/ the chart is, if it needs no network.
func (s *Store) localPath(ref *reference) (name string, local bool, err error) {
	switch ref.kind {
	case staticChart:
		return ref.path, true, nil
	case staticRepository:
		name, err = s.chooseStatic(ref)
		return name, true, err
	}
	return s.bundle.find(ref)
}

// chooseStatic treats a folder as a repository. A newer chart put there is an
// upgrade, but one that is missing or half copied is never a downgrade.
func (s *Store) chooseStatic(ref *reference) (name string, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("chart %q in %s: %w", ref.name, path.Join("/static", ref.path), err)
		}
	}()
	charts, faults := s.catalog.Charts(ref.path)
	// A folder has no order of its own, so of versions that differ only after "+" the highest comes first.
	slices.SortStableFunc(charts, func(a, b *static.Chart) int { return compareBuilds(b.Metadata.Version, a.Metadata.Version) })
	var names, versions, paths []string
	for _, found := range charts {
		names = append(names, found.Metadata.Name)
		if found.Metadata.Name == ref.name {
			versions, paths = append(versions, found.Metadata.Version), append(paths, found.Path)
		}
	}
	version, err := chooseVersion(versions, ref.Version)
	if err != nil || !isExact(ref.Version) {
		for _, fault := range faults {
			if mayHold(fault.Name, ref.name) {
				return "", fault.Err
			}
		}
	}
	switch {
	case len(versions) == 0:
		return "", errors.New("no such chart" + suggest(ref.name, names))
	case err != nil:
		return "", err
	}
	if pinned := ref.wantedVersion(); pinned != ref.Version && isOlder(version, pinned) {
		return "", fmt.Errorf("version %s is in use but no longer there; put it back, or set version to %s to downgrade", pinned, version)
	}
	return paths[slices.Index(versions, version)], nil
}

// compareBuilds orders versions, and equal ones by their suffix, so that +up10 follows +up9.
func compareBuilds(a, b string) int {
	switch {
	case isOlder(a, b):
		return -1
	case isOlder(b, a):
		return 1
	}
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

// mayHold reports whether an unreadable file, or folder if file is empty, could be a version of chart.
func mayHold(file, chart string) bool {
	rest, ok := strings.CutPrefix(file, chart)
	return file == "" || ok && (rest == "" || strings.IndexAny(strings.TrimLeft(rest, "-v"), ".0123456789") == 0)
}

func (s *Store) explainLocal(source, name string, err error) error {
	if !errors.Is(err, static.ErrNotFound) {
		return fmt.Errorf("/static/%s: %w", name, err)
	}
	advice := "add it to the source, or set --static-dir"
	if source != "" {
		advice = "add it to the source " + source + ", or correct the path"
	} else if dir := s.catalog.Dir(); dir != "" {
		advice = "put it at " + path.Join(dir, name)
	}
	return fmt.Errorf("/static/%s: %w; %s%s", name, err, advice, suggest(path.Base(name), s.catalog.Names(path.Dir(name))))
}
