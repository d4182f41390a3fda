package convert

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/kustomize"
)

// remoteKind stands in for a remote base during a build, which uses no network.
const remoteKind = "RemoteBase"

var remotePattern = regexp.MustCompile(`^([a-z+]+://|git@|git::|github\.com[:/])`)

// resourcesOf lists what a folder yields: its kustomization, or else, as in
// Flux, its manifests and the kustomizations below it.
func (r *repository) resourcesOf(dir string, recurse bool) ([]string, error) {
	if r.hasKustomization(dir) {
		return []string{dir}, nil
	}
	var resources []string
	err := r.walk(dir, func(name string, isDir bool) bool {
		isBase := isDir && recurse && r.hasKustomization(name)
		if isBase || !isDir && isManifestName(name) && r.isManifest(name) {
			resources = append(resources, name)
		}
		return recurse && !isBase
	})
	return resources, err
}

// isManifest goes by the text, so that a damaged manifest fails the build and is not passed over.
func (r *repository) isManifest(name string) bool {
	data, err := r.read(name)
	text, _ := document.Decode(data)
	return err != nil || document.HasKind(text)
}

// build runs kustomize over a kustomization whose resources and components are paths of the repository.
func (r *repository) build(top types.Kustomization) ([]*object, error) {
	if len(top.Resources) == 0 {
		return nil, nil
	}
	scratch, err := os.MkdirTemp("", "keelson-convert-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	scratch, err = filepath.EvalSymlinks(scratch)
	if err != nil {
		return nil, err
	}
	for _, list := range []*[]string{&top.Resources, &top.Components} {
		*list = slices.Clone(*list)
		for i, name := range *list {
			(*list)[i], _ = filepath.Rel(scratch, filepath.Join(r.root, name)) // Both are absolute.
		}
	}
	top.BuildMetadata = []string{types.OriginAnnotations}
	text, err := yaml.Marshal(top)
	if err == nil {
		err = os.WriteFile(filepath.Join(scratch, kustomize.FileNames[0]), text, 0o600)
	}
	if err != nil {
		return nil, err
	}
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = types.LoadRestrictionsNone // buildFiles keeps reads within the repository.
	files := &buildFiles{FileSystem: filesys.MakeFsOnDisk(), repo: r, scratch: scratch}
	built, err := runKustomize(options, files, scratch)
	if files.refused != nil {
		return nil, files.refused
	}
	if err != nil {
		fromScratch, _ := filepath.Rel(scratch, r.root)
		return nil, errors.New(lastCause(strings.NewReplacer(fromScratch+"/", "", r.root+"/", "").Replace(err.Error())))
	}
	var objects []*object
	for _, resource := range built.Resources() {
		o := &object{}
		if origin, _ := resource.GetOrigin(); origin != nil {
			// A generated object has the kustomization that configures it.
			o.file, _ = relativeTo(r.root, filepath.Join(scratch, origin.Path+origin.ConfiguredIn))
		}
		err := resource.SetOrigin(nil)
		data, jsonErr := resource.MarshalJSON()
		if err := errors.Join(err, jsonErr, o.UnmarshalJSON(data)); err != nil {
			return nil, fmt.Errorf("%s: %w", o.file, err)
		}
		if o.GetKind() == remoteKind {
			o.file, _ = o.Object["file"].(string)
			address, _ := o.Object["url"].(string)
			o.deferred = &deferredBuild{kustomization: types.Kustomization{Namespace: o.GetNamespace(), Resources: []string{address}}}
		}
		objects = append(objects, o)
	}
	return objects, nil
}

func runKustomize(options *krusty.Options, files filesys.FileSystem, dir string) (built resmap.ResMap, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("kustomize crashed on a malformed name, object or patch")
		}
	}()
	return krusty.MakeKustomizer(options).Run(files, dir)
}

// lastCause drops the chain of folders with which kustomize leads up to a cause, and any object that it quotes.
func lastCause(message string) string {
	return kustomize.Clean(message[max(0, strings.LastIndex(message, "accumulating resources")):], nil)
}

// buildFiles is the repository as kustomize reads it: decoded, and with no remote reference.
type buildFiles struct {
	filesys.FileSystem
	repo    *repository
	scratch string
	remotes int
	// refused is why a kustomization was not handed over, which kustomize takes for its absence.
	refused error
}

func (b *buildFiles) ReadFile(name string) ([]byte, error) {
	if filepath.Dir(name) == b.scratch {
		return b.FileSystem.ReadFile(name)
	}
	relative, inside := relativeTo(b.repo.root, name)
	if !inside {
		return nil, fmt.Errorf("%s is outside the repository; convert a whole checkout", name)
	}
	if b.IsDir(name) {
		return nil, fmt.Errorf("'%s' is not a file", relative) // Clean knows these words.
	}
	data, err := b.repo.read(relative)
	isKustomization := slices.Contains(kustomize.FileNames, path.Base(relative))
	if err != nil || !isKustomization && !isManifestName(relative) {
		return data, err
	}
	data, err = document.ToUTF8(data)
	if err != nil || !isKustomization {
		return data, err
	}
	return b.withoutRemotes(relative, data)
}

// withoutRemotes puts a stand-in for each remote resource of a kustomization.
func (b *buildFiles) withoutRemotes(name string, text []byte) ([]byte, error) {
	var k types.Kustomization
	if k.Unmarshal(text) != nil {
		return text, nil //nolint:nilerr // Kustomize says what is wrong, before it reads anything.
	}
	k.FixKustomization()
	if len(k.HelmCharts) > 0 {
		b.refused = fmt.Errorf("%s has helmCharts, which can't be built together with what needs converting", name)
		return nil, b.refused
	}
	for i, resource := range k.Resources {
		if !remotePattern.MatchString(resource) {
			continue
		}
		b.remotes++
		stub := newObject("keelson.io/v1", remoteKind, "", fmt.Sprint("remote-", b.remotes))
		stub.Object["url"], stub.Object["file"] = resource, name
		data, _ := json.Marshal(stub.Object) // It is plain data.
		k.Resources[i] = filepath.Join(b.scratch, stub.GetName()+".json")
		if err := os.WriteFile(k.Resources[i], data, 0o600); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(otherPaths(&k), remotePattern.MatchString) {
		b.refused = fmt.Errorf("%s has a remote patch, component or other file, which can't be built together with what needs converting", name)
		return nil, b.refused
	}
	return yaml.Marshal(k)
}

// otherPaths lists what a kustomization reads beside its resources.
func otherPaths(k *types.Kustomization) []string {
	paths := slices.Concat(k.Components, k.Crds, k.Configurations, k.Generators, k.Transformers, k.Validators)
	paths = append(paths, k.OpenAPI["path"])
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // Repositories still use it.
		paths = append(paths, patch.Path)
	}
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // Repositories still use it.
		paths = append(paths, string(patch))
	}
	for _, replacement := range k.Replacements {
		paths = append(paths, replacement.Path)
	}
	var generators []types.GeneratorArgs
	for _, g := range k.ConfigMapGenerator {
		generators = append(generators, g.GeneratorArgs)
	}
	for _, g := range k.SecretGenerator {
		generators = append(generators, g.GeneratorArgs)
	}
	for _, g := range generators {
		for _, source := range slices.Concat(g.FileSources, g.EnvSources) {
			_, afterKey, _ := strings.Cut(source, "=")
			paths = append(paths, source, afterKey)
		}
	}
	return paths
}
