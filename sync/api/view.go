package api

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/internal/packed"
)

// View is all the records of one instance.
type View struct {
	Sources   []*Source
	Manifests []*Manifest
	Releases  []*Release
}

// Pace runs a look at all records, and gives the least pause before the next.
// Without it, looking after each change of a first sync takes quadratic time.
func Pace(look func()) time.Duration {
	began := time.Now()
	look()
	return min(20*time.Since(began), 10*time.Second)
}

// Read lists an instance's records. A cluster that Keelson has never run on has none.
func Read(ctx context.Context, client *kube.Client, instance string) (v View, err error) {
	v.Sources, err = list[SourceStatus](ctx, client, Sources, instance)
	if err != nil {
		return v, err
	}
	v.Manifests, err = list[ManifestStatus](ctx, client, Manifests, instance)
	if err != nil {
		return v, err
	}
	v.Releases, err = list[ReleaseStatus](ctx, client, Releases, instance)
	v.Sort()
	return v, err
}

func list[S any](ctx context.Context, client *kube.Client, r kube.Resource, instance string) ([]*Record[S], error) {
	var records []*Record[S]
	err := client.Each(ctx, kube.Selection{Resource: r, Labels: object.InstanceLabel + "=" + instance}, func(o *kube.Object) error {
		record := &Record[S]{}
		records = append(records, record)
		return cmp.Or(o.Into(record), packed.Unpack(o.JSON, &record.Status))
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return records, err
}

// Sort puts each list in the order in which people expect it.
func (v *View) Sort() {
	slices.SortFunc(v.Sources, func(a, b *Source) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(v.Manifests, func(a, b *Manifest) int {
		return cmp.Or(strings.Compare(a.Status.Source, b.Status.Source), strings.Compare(a.Status.Path, b.Status.Path))
	})
	slices.SortFunc(v.Releases, func(a, b *Release) int { return strings.Compare(a.Status.HelmChart, b.Status.HelmChart) })
}

// Find returns the one file or chart that a person means by name: a file's
// path, with or without its source or folder; a HelmChart, with or without its
// namespace; a release as helm list shows it; or a record's own name.
func (v *View) Find(name string) (*Manifest, *Release, error) {
	chart := strings.TrimPrefix(strings.TrimPrefix(name, "HelmChart/"), "helmchart/")
	stem := func(file string) string { return strings.TrimSuffix(path.Base(file), path.Ext(file)) }
	for _, closeness := range []struct {
		file  func(*ManifestStatus) bool
		chart func(*ReleaseStatus) bool
	}{
		{func(s *ManifestStatus) bool {
			return s.Name() == name || s.Path == path.Clean(name) || path.Join(s.Location, s.Path) == name
		},
			func(s *ReleaseStatus) bool { return s.HelmChart == chart }},
		{func(s *ManifestStatus) bool {
			return path.Base(s.Path) == name || strings.HasSuffix(path.Join(s.Location, s.Path), "/"+path.Clean(name))
		}, func(s *ReleaseStatus) bool { return path.Base(s.HelmChart) == chart }},
		{func(s *ManifestStatus) bool { return stem(s.Path) == name },
			func(s *ReleaseStatus) bool { return s.Target.Name != "" && s.Target.Key().String() == name }},
	} {
		var file *Manifest
		var release *Release
		var names []string
		for _, m := range v.Manifests {
			if m.Name == name || closeness.file(&m.Status) {
				file, names = m, append(names, m.Status.Name())
			}
		}
		for _, r := range v.Releases {
			if r.Name == name || closeness.chart(&r.Status) {
				release, names = r, append(names, r.Status.HelmChart)
			}
		}
		if len(names) == 1 {
			return file, release, nil
		}
		if len(names) > 1 {
			return nil, nil, fmt.Errorf("%q could mean %s; use one of those names", name, strings.Join(names, " or "))
		}
	}
	return nil, nil, unknownName(name)
}

// unknownName is the error for a name that means nothing.
type unknownName string

func (name unknownName) Error() string {
	return fmt.Sprintf("no file or HelmChart is named %q; keelson status lists them", string(name))
}
