package convert

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"keelson.io/keelson/source/internal/kustomize"
)

// copiesFolder holds the input's files beside the kustomization that builds them.
const copiesFolder = "files"

// deferredBuild is a kustomization that is left for Keelson to build, as that needs a network or a key.
type deferredBuild struct {
	kustomization types.Kustomization
	// files are keyed by their path from the kustomization.
	files map[string][]byte
	// hasCharts says that helmCharts may be among them.
	hasCharts bool
	// namespaces are the names that the Namespaces among the files may get.
	namespaces []string
}

// deferBuild gives an object that stands for the build until it is written.
func deferBuild(owner *object, build deferredBuild) *object {
	o := newObject("keelson.io/v1", remoteKind, "", cmp.Or(owner.GetName(), "build"))
	o.file, o.deferred = owner.file, &build
	return o
}

// remoteBase is a folder of another git repository, with what its owner adds on top.
func (c *cluster) remoteBase(owner *object, repository, dir, ref string, top types.Kustomization) *object {
	address := func(folder string) string { return repository + "//" + folder + "?ref=" + url.QueryEscape(ref) }
	top.Resources = []string{address(dir)}
	for i, component := range top.Components {
		top.Components[i] = address(component)
	}
	id, _ := repositoryID(repository)
	c.warn(owner, "its source "+id+" is not the input, and stays a remote base, which needs a kustomization.yaml",
		"check it with keelson validate --fetch, or if it is the input, add it as a git remote and convert again", "spec")
	return deferBuild(owner, deferredBuild{kustomization: top})
}

// defaultNamespace gives a namespace to the objects that have none, as Argo CD does.
func (b *deferredBuild) defaultNamespace(namespace string) {
	if namespace == "" {
		return
	}
	k := &b.kustomization
	if b.hasCharts {
		// Kustomize gives no namespace to an object with this mark.
		k.Transformers = append(k.Transformers, "apiVersion: builtin\nkind: AnnotationsTransformer\nmetadata: {name: include-charts}\n"+
			"annotations: {"+konfig.HelmGeneratedAnnotation+": 'false'}\nfieldSpecs: [{path: metadata/annotations}]\n")
	}
	k.Transformers = append(k.Transformers, fmt.Sprintf(
		"apiVersion: builtin\nkind: NamespaceTransformer\nmetadata: {name: destination, namespace: %q}\nunsetOnly: true\n", namespace))
}

// survey is what Keelson would make of a kustomization before it uses the network.
type survey struct {
	kustomize.Output
	build deferredBuild
	// read has the files that it reads, by their paths in the input.
	read map[string][]byte
}

// noFetcher admits every address. It is asked for none, as a survey builds nothing.
type noFetcher struct{}

func (noFetcher) Admit(address kustomize.Address) (kustomize.Address, error) { return address, nil }

func (noFetcher) Fetch(context.Context, kustomize.Request) (*kustomize.Fetched, error) {
	return nil, kustomize.ErrOffline
}

// survey reads a kustomization whose resources and components are paths of the repository.
func (r *repository) survey(top types.Kustomization) *survey {
	for _, list := range []*[]string{&top.Resources, &top.Components} {
		*list = slices.Clone(*list)
		for i, name := range *list {
			(*list)[i] = path.Join(copiesFolder, name)
		}
	}
	s := &survey{build: deferredBuild{kustomization: top, files: map[string][]byte{}}, read: map[string][]byte{}}
	read := func(name string) ([]byte, error) {
		if name == kustomize.FileNames[0] {
			return yaml.Marshal(top)
		}
		inInput, inside := strings.CutPrefix(name, copiesFolder+"/")
		if info, err := r.files.Stat(inInput); !inside || err != nil || info.IsDir() {
			return nil, fs.ErrNotExist
		}
		data, err := r.read(inInput)
		s.read[inInput], s.build.files[name] = data, data
		return data, err
	}
	list := func(folder string) (names []string, err error) {
		err = fs.WalkDir(r.files.FS(), inRepository(strings.TrimPrefix(folder, copiesFolder)), func(name string, e fs.DirEntry, err error) error {
			if err == nil && !e.IsDir() {
				names = append(names, path.Join(copiesFolder, name))
			}
			return err
		})
		return names, err
	}
	asItIs := func(_ string, data []byte) ([]byte, error) { return data, nil }
	s.Output = kustomize.Prepare(kustomize.Input{
		Name: kustomize.FileNames[0], Read: read, List: list, Decrypt: asItIs, Fetcher: noFetcher{},
	}).SoFar()
	s.build.hasCharts = s.mentions("helmCharts") || s.mentions("elmChartInflationGenerator")
	s.build.namespaces = r.namespacesIn(slices.Collect(maps.Keys(s.read)))
	return s
}

// namespacesIn counts a kustomization's namespace too, as that renames a Namespace.
func (r *repository) namespacesIn(names []string) []string {
	var stated, renamed []string
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !isManifestName(name) }) {
		for _, d := range r.documentsOf(name) {
			if d.Get("kind").Str() == "Namespace" {
				stated = append(stated, d.Get("metadata").Get("name").Str())
			} else if slices.Contains(kustomize.FileNames, path.Base(name)) {
				renamed = append(renamed, d.Get("namespace").Str())
			}
		}
	}
	if len(stated) == 0 {
		return nil
	}
	return append(stated, renamed...)
}

func (s *survey) mentions(text string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.read)), func(data []byte) bool { return strings.Contains(string(data), text) })
}

// canDefer reports whether a build needs a network or a key, and has nothing to translate.
func (c *cluster) canDefer(s *survey, substitutes bool) bool {
	if s.Failed() || !s.Opaque && !s.mentions("viaduct.ai/") || substitutes && s.mentions("${") {
		return false
	}
	for name := range s.read {
		if isManifestName(name) && slices.ContainsFunc(c.repo.objectsOf(name), isForController) {
			return false
		}
	}
	return true
}

func isForController(o *object) bool {
	return isUnit(o) || strings.HasSuffix(o.group(), fluxSuffix)
}

// changesResources reports whether a kustomization of the survey does more to its resources than set their namespace.
func (s *survey) changesResources() bool {
	changes := func(k types.Kustomization) bool {
		k.FixKustomization()
		labels := slices.ContainsFunc(k.Labels, func(l types.Label) bool { return len(l.Pairs) > 0 })
		//nolint:staticcheck // Repositories still use the deprecated fields.
		count := len(k.Patches) + len(k.PatchesStrategicMerge) + len(k.PatchesJson6902) + len(k.CommonLabels)
		count += len(k.Images) + len(k.Replicas) + len(k.Replacements) + len(k.Transformers) + len(k.CommonAnnotations)
		return labels || count > 0 || k.NamePrefix+k.NameSuffix != ""
	}
	for name, data := range s.read {
		var k types.Kustomization
		if slices.Contains(kustomize.FileNames, path.Base(name)) && (k.Unmarshal(data) != nil || changes(k)) {
			return true
		}
	}
	return changes(s.build.kustomization)
}

// firstError gives the survey's account of a failure, which has a file and a line, or "".
func (s *survey) firstError() string {
	for _, fault := range s.Faults {
		if name, inInput := strings.CutPrefix(fault.File, copiesFolder+"/"); inInput && !fault.Warning {
			fault.File, fault.Hint = name, ""
			return fault.Error()
		}
	}
	return ""
}
