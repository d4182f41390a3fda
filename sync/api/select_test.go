package api

import (
	"strings"
	"testing"

	"keelson.io/keelson/apply/release"
)

func TestSelect(t *testing.T) {
	file := func(source, path string) *Manifest {
		return &Manifest{Status: ManifestStatus{Source: source, Path: path, Location: "/srv/" + source}}
	}
	view := View{
		Sources: []*Source{{Status: SourceStatus{Name: "git"}}, {Status: SourceStatus{Name: "local", Location: "/srv/local"}}},
		Manifests: []*Manifest{
			file("git", "apps/db.yaml"), file("git", "apps-old/x.yaml"), file("git", "web/chart.yaml"), file("git", "base/y.yaml"),
			file("local", "base/z.yaml"),
		},
		Releases: []*Release{{Status: ReleaseStatus{
			HelmChart: "kube-system/web", File: "git:web/chart.yaml", Target: release.Target{Name: "web", Namespace: "shop"},
		}}},
	}
	for name, want := range map[string]string{
		"apps":            "apps/db.yaml",
		"./apps/":         "apps/db.yaml",
		"web":             "kube-system/web",
		"shop/web":        "kube-system/web",
		"web/":            "web/chart.yaml kube-system/web",
		"web/chart.yaml":  "web/chart.yaml kube-system/web",
		"local":           "local base/z.yaml",
		"local:":          "local base/z.yaml",
		"/srv/local/base": "base/z.yaml",
		"git:base":        "base/y.yaml",
		"base":            `"base" could mean git:base/ or local:base/; use one of those names`,
		"app":             `no file or HelmChart is named "app"; keelson status lists them`,
	} {
		found, _, err := view.Select(name)
		var got []string
		if err != nil {
			got = append(got, err.Error())
		}
		for _, s := range found.Sources {
			got = append(got, s.Status.Name)
		}
		for _, m := range found.Manifests {
			got = append(got, m.Status.Path)
		}
		for _, r := range found.Releases {
			got = append(got, r.Status.HelmChart)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q selects %q, want %s", name, got, want)
		}
	}
}
