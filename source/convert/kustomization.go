package convert

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
)

// fluxKustomization is the spec of Flux's Kustomization.
type fluxKustomization struct {
	Path            string      `json:"path"`
	SourceRef       reference   `json:"sourceRef"`
	DependsOn       []reference `json:"dependsOn"`
	TargetNamespace string      `json:"targetNamespace"`
	Prune           bool        `json:"prune"`
	Suspend         bool        `json:"suspend"`
	KubeConfig      *struct{}   `json:"kubeConfig"`

	NamePrefix     string        `json:"namePrefix"`
	NameSuffix     string        `json:"nameSuffix"`
	Patches        []types.Patch `json:"patches"`
	Images         []types.Image `json:"images"`
	Components     []string      `json:"components"`
	CommonMetadata struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"commonMetadata"`

	PostBuild *struct {
		Substitute     map[string]string `json:"substitute"`
		SubstituteFrom []struct {
			reference
			Optional bool `json:"optional"`
		} `json:"substituteFrom"`
	} `json:"postBuild"`
}

// kustomizationFields are carried over, or say how to do what Keelson does anyway.
var kustomizationFields = strings.Fields(`path sourceRef dependsOn targetNamespace prune suspend namePrefix nameSuffix patches images
	components commonMetadata postBuild decryption interval retryInterval timeout wait healthChecks force`)

// fluxSource is the spec of a GitRepository, a HelmRepository or an OCIRepository.
type fluxSource struct {
	URL             string     `json:"url"`
	Type            string     `json:"type"`
	Provider        string     `json:"provider"`
	Insecure        bool       `json:"insecure"`
	PassCredentials bool       `json:"passCredentials"`
	SecretRef       *reference `json:"secretRef"`
	CertSecretRef   *reference `json:"certSecretRef"`
	Verify          *struct{}  `json:"verify"`
	Ref             struct {
		Commit, Name, Tag, Branch, Semver, Digest string
	} `json:"ref"`
}

func (c *cluster) buildKustomization(u *unit) []*object {
	o := u.owner
	var spec fluxKustomization
	if err := o.decodeSpec(&spec); err != nil {
		c.lose(o, "its spec can't be read: "+err.Error(), "correct it", "spec")
		return nil
	}
	if spec.KubeConfig != nil {
		c.lose(o, "it deploys to another cluster", "convert its path by itself, for a Keelson on that cluster", "spec", "kubeConfig")
		return nil
	}
	c.loseOthers(o, kustomizationFields, "spec")
	u.suspended, u.noPrune = spec.Suspend, !spec.Prune
	for _, needed := range spec.DependsOn {
		u.dependsOn = append(u.dependsOn, needed.keyFrom(o))
	}
	dir, own := c.folderOf(o, spec.SourceRef, inRepository(spec.Path))
	top := types.Kustomization{
		Namespace: spec.TargetNamespace, NamePrefix: spec.NamePrefix, NameSuffix: spec.NameSuffix, Patches: spec.Patches, Images: spec.Images,
	}
	for _, component := range spec.Components {
		top.Components = append(top.Components, inRepository(path.Join(dir, component)))
	}
	if len(spec.CommonMetadata.Labels) > 0 {
		top.Labels = []types.Label{{Pairs: spec.CommonMetadata.Labels}}
	}
	for _, key := range slices.Sorted(maps.Keys(spec.CommonMetadata.Annotations)) {
		// commonAnnotations would reach pod templates, which Flux leaves alone.
		top.Patches = append(top.Patches, annotationPatch(key, spec.CommonMetadata.Annotations[key]))
	}
	if !own {
		return c.remoteKustomization(o, spec.SourceRef, dir, top)
	}
	return c.buildFolder(o, dir, true, top, nil)
}

// folderOf gives the folder of the input that a path in a Flux source is, if the source is the input.
func (c *cluster) folderOf(o *object, ref reference, dir string) (folder string, own bool) {
	if ref.Kind == "ExternalArtifact" {
		ref, dir, own = c.artifactOrigin(ref, dir)
	} else {
		own = c.isOwnSource(ref, o)
	}
	if !own || ref.Kind == "GitRepository" {
		return dir, own
	}
	// An artifact or a bucket is often made from one folder of the repository.
	for above := path.Dir(o.file); !c.repo.has(dir) && above != "."; above = path.Dir(above) {
		if c.repo.has(path.Join(above, dir)) {
			return path.Join(above, dir), true
		}
	}
	return dir, true
}

func annotationPatch(key, value string) types.Patch {
	patch := newObject("v1", "Any", "", "any")
	patch.annotate(key, value)
	text, _ := patch.MarshalJSON() // It is plain data.
	return types.Patch{Patch: string(text), Target: &types.Selector{}}
}

// buildFolder builds a folder of the input for its owner, under the kustomization top. leaveOut may be nil.
func (c *cluster) buildFolder(owner *object, dir string, recurse bool, top types.Kustomization, leaveOut func(string) bool) []*object {
	fail := func(cause string) []*object {
		c.lose(owner, dir+" doesn't build: "+cause, "correct that, or copy the folder into the output by hand", "spec", "path")
		return nil
	}
	if !c.repo.has(dir) {
		return fail("the input has no such folder")
	}
	resources, err := c.repo.resourcesOf(dir, recurse)
	if err != nil {
		return fail(err.Error())
	}
	top.Resources = slices.DeleteFunc(resources, func(name string) bool { return leaveOut != nil && leaveOut(name) })
	s := c.repo.survey(top)
	if c.canDefer(s, owner.mapAt("spec", "postBuild") != nil) {
		return []*object{deferBuild(owner, s.build)}
	}
	objects, err := c.repo.build(top)
	if err != nil {
		return fail(cmp.Or(s.firstError(), err.Error()))
	}
	for _, o := range objects {
		if o.GetKind() == remoteKind && s.changesResources() {
			o.incomplete = true
			c.lose(o, "a remote base is kept without what its kustomizations change in it", "add that to its own kustomization"+thenResume)
		}
	}
	return objects
}

// artifactGenerator is the spec of the object that cuts ExternalArtifacts out of repositories.
type artifactGenerator struct {
	Sources []struct {
		reference
		Alias string
	}
	Artifacts []struct {
		Name string
		Copy []struct{ From, To string }
	}
}

// artifactOrigin finds the source and the folder that a path in an ExternalArtifact is a copy of, if that source is the input.
func (c *cluster) artifactOrigin(ref reference, dir string) (source reference, origin string, own bool) {
	split := func(pattern string) (alias, name string) {
		alias, name, _ = strings.Cut(strings.TrimSuffix(pattern, "**"), "/")
		return strings.TrimPrefix(alias, "@"), inRepository(name)
	}
	for _, o := range c.sources.stated {
		var generator artifactGenerator
		if o.GetKind() != "ArtifactGenerator" || o.decodeSpec(&generator) != nil {
			continue
		}
		aliases := map[string]reference{}
		for _, source := range generator.Sources {
			aliases[source.Alias] = source.reference
		}
		for _, artifact := range generator.Artifacts {
			for _, copied := range artifact.Copy {
				alias, from := split(copied.From)
				_, to := split(copied.To)
				if rest, err := filepath.Rel(to, dir); artifact.Name == ref.Name && err == nil && filepath.IsLocal(rest) {
					return aliases[alias], path.Join(from, rest), c.isOwnSource(aliases[alias], o)
				}
			}
		}
	}
	return ref, dir, false
}

// remoteKustomization makes a remote base of a path in another git repository.
func (c *cluster) remoteKustomization(o *object, ref reference, dir string, top types.Kustomization) []*object {
	var source fluxSource
	found := cmp.Or(c.find(sourceGroup, ref.Kind, ref.keyFrom(o)), c.sources.find(ref, o))
	isRead := found != nil && found.decodeSpec(&source) == nil
	if c.leavesOutController(o, source.URL+"/"+dir) {
		return nil
	}
	if ref.Kind != "GitRepository" || !isRead || source.Ref.Semver != "" {
		c.lose(o, "its source is neither the input nor a GitRepository there with a fixed reference",
			"convert the whole checkout, or copy the manifests into the output", "spec", "sourceRef")
		return nil
	}
	revision := cmp.Or(source.Ref.Commit, source.Ref.Name, source.Ref.Tag, source.Ref.Branch, "master")
	return []*object{c.remoteBase(o, source.URL, dir, revision, top)}
}
