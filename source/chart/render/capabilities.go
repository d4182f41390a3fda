package render

import (
	"bytes"
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
)

// capabilities looks to a template like Helm's type of that name.
type capabilities struct {
	KubeVersion chartutil.KubeVersion
	APIVersions versionSet
	HelmVersion buildInfo
}

type buildInfo struct {
	Version      string `json:"version,omitempty"`
	GitCommit    string `json:"git_commit,omitempty"`
	GitTreeState string `json:"git_tree_state,omitempty"`
	GoVersion    string `json:"go_version,omitempty"`
}

// versionSet must stay a plain list, for templates range over it and copy it;
// so what Has needs beyond that is in questions.
type versionSet []string

// questions belongs to the one job that a child runs at a time.
var questions struct {
	asked map[string]bool
	crds  []crdFile
}

// crdFile is parsed only when a question may concern it: CRDs are large.
type crdFile struct {
	text   string
	parsed bool
	apis   []string
}

// Has reports whether the cluster serves an API, or will once the chart's CRDs are in.
func (v versionSet) Has(api string) bool {
	// A CRD's group has a dot.
	if group, _, _ := strings.Cut(api, "/"); strings.Contains(group, ".") {
		for i := range questions.crds {
			if file := &questions.crds[i]; strings.Contains(file.text, group) && slices.Contains(file.defines(), api) {
				return true
			}
		}
	}
	questions.asked[api] = slices.Contains(v, api)
	return questions.asked[api]
}

func (f *crdFile) defines() []string {
	if f.parsed {
		return f.apis
	}
	f.parsed = true
	decoder := yaml.NewDecoder(strings.NewReader(f.text))
	for {
		var crd struct {
			Kind string
			Spec struct {
				Group    string
				Names    struct{ Kind string }
				Versions []struct {
					Name   string
					Served bool
				}
			}
		}
		// A broken file is reported when it is applied.
		if decoder.Decode(&crd) != nil {
			return f.apis
		}
		for _, version := range crd.Spec.Versions {
			if crd.Kind == "CustomResourceDefinition" && version.Served {
				groupVersion := crd.Spec.Group + "/" + version.Name
				f.apis = append(f.apis, groupVersion, groupVersion+"/"+crd.Spec.Names.Kind)
			}
		}
	}
}

func newCapabilities(loaded *chart.Chart, input *Input, crds []string) (*capabilities, error) {
	kube, err := kubeVersion(loaded, cmp.Or(input.KubeVersion, DefaultKubeVersion))
	if err != nil {
		return nil, err
	}
	apis := versionSet(input.APIVersions)
	if input.Template {
		apis, crds = slices.Concat(versionSet(chartutil.DefaultVersionSet), apis), nil
	} else if len(apis) == 0 {
		apis = versionSet(slices.Clone(chartutil.DefaultVersionSet))
	}
	apis = slices.Concat(apis, versionSet(input.MoreAPIVersions))
	questions.asked, questions.crds = map[string]bool{}, nil
	listed := len(crds) > 0 && readsVersionList(loaded)
	for _, text := range crds {
		file := crdFile{text: text}
		if listed {
			for _, api := range file.defines() {
				if !slices.Contains(apis, api) {
					apis = append(apis, api)
				}
			}
		}
		questions.crds = append(questions.crds, file)
	}
	return &capabilities{
		KubeVersion: *kube,
		APIVersions: apis,
		HelmVersion: buildInfo{Version: HelmVersion, GitTreeState: "clean", GoVersion: runtime.Version()},
	}, nil
}

// readsVersionList reports whether a template uses APIVersions other than through Has.
func readsVersionList(c *chart.Chart) bool {
	return slices.ContainsFunc(c.Dependencies(), readsVersionList) || slices.ContainsFunc(c.Templates, func(f *chart.File) bool {
		return bytes.Count(f.Data, []byte(".APIVersions")) > bytes.Count(f.Data, []byte(".APIVersions.Has"))
	})
}

// kubeVersion parses the cluster's version and holds the chart's constraint against it.
func kubeVersion(loaded *chart.Chart, version string) (*chartutil.KubeVersion, error) {
	kube, err := chartutil.ParseKubeVersion(version)
	if err != nil {
		return nil, fmt.Errorf("%q is not a Kubernetes version; write it as %s", version, DefaultKubeVersion)
	}
	// A vendor's suffix, as in v1.33.1-eks-1, is no pre-release.
	plain := kube.Version
	kube.Version = "v" + strings.TrimPrefix(version, "v")
	wanted := loaded.Metadata.KubeVersion
	if wanted != "" && !chartutil.IsCompatibleRange(wanted, kube.Version) && !chartutil.IsCompatibleRange(wanted, plain) {
		return nil, fmt.Errorf("chart %s %s wants Kubernetes %s, got %s; use a version of the chart that fits the cluster",
			loaded.Name(), loaded.Metadata.Version, wanted, kube.Version)
	}
	return kube, nil
}
