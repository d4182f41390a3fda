package convert

import (
	"cmp"
	"net/url"
	"path"
	"path/filepath"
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
	dir := inRepository(spec.Path)
	if origin, found := c.artifactOrigin(o, spec.SourceRef, dir); found {
		dir = origin
	} else if !c.isOwnSource(spec.SourceRef, o, dir) {
		return c.remoteKustomization(o, spec, dir)
	}
	return c.buildFolder(o, dir, true, func(k *types.Kustomization) {
		k.Namespace, k.NamePrefix, k.NameSuffix = spec.TargetNamespace, spec.NamePrefix, spec.NameSuffix
		k.Patches, k.Images = spec.Patches, spec.Images
		for _, component := range spec.Components {
			k.Components = append(k.Components, inRepository(path.Join(dir, component)))
		}
		k.Labels = []types.Label{{Pairs: spec.CommonMetadata.Labels}}
		for key, value := range spec.CommonMetadata.Annotations {
			// commonAnnotations would reach pod templates, which Flux leaves alone.
			k.Patches = append(k.Patches, annotationPatch(key, value))
		}
	})
}

func annotationPatch(key, value string) types.Patch {
	patch := newObject("v1", "Any", "", "any")
	patch.annotate(key, value)
	text, _ := patch.MarshalJSON() // It is plain data.
	return types.Patch{Patch: string(text), Target: &types.Selector{}}
}

// buildFolder builds a folder of the input for its owner, with what adjust adds to the kustomization on top.
func (c *cluster) buildFolder(owner *object, dir string, recurse bool, adjust func(*types.Kustomization)) []*object {
	resources, err := c.repo.resourcesOf(dir, recurse)
	top := types.Kustomization{Resources: resources}
	if adjust != nil {
		adjust(&top)
	}
	var objects []*object
	if err == nil {
		objects, err = c.repo.build(top)
	}
	if err != nil {
		c.lose(owner, dir+" doesn't build: "+err.Error(), "correct that, or copy the folder into the output by hand", "spec", "path")
	}
	return objects
}

// isOwnSource reports whether a reference means the input, whose URL is not known.
func (c *cluster) isOwnSource(ref reference, from *object, dir string) bool {
	key := ref.keyFrom(from)
	return c.ownSources[key] || c.repo.has(dir) && (dir != "." || c.find(sourceGroup, ref.Kind, key) == nil)
}

// artifactGenerator is the spec of the object that cuts ExternalArtifacts out of a repository.
type artifactGenerator struct {
	Artifacts []struct {
		Name string
		Copy []struct{ From, To string }
	}
}

// artifactOrigin finds the folder of the input that a path in an ExternalArtifact
// is a copy of, by the ArtifactGenerators that stand beside the Kustomization.
func (c *cluster) artifactOrigin(o *object, ref reference, dir string) (origin string, found bool) {
	if ref.Kind != "ExternalArtifact" {
		return "", false
	}
	withoutAlias := func(pattern string) string {
		_, name, _ := strings.Cut(strings.TrimSuffix(pattern, "**"), "/")
		return inRepository(name)
	}
	for _, neighbour := range c.repo.objectsIn(path.Dir(o.file)) {
		var generator artifactGenerator
		if neighbour.GetKind() != "ArtifactGenerator" || neighbour.decodeSpec(&generator) != nil {
			continue
		}
		for _, artifact := range generator.Artifacts {
			for _, copied := range artifact.Copy {
				rest, err := filepath.Rel(withoutAlias(copied.To), dir)
				if artifact.Name == ref.Name && err == nil && filepath.IsLocal(rest) {
					return path.Join(withoutAlias(copied.From), rest), true
				}
			}
		}
	}
	return "", false
}

// remoteKustomization makes a remote base of a path in another git repository.
func (c *cluster) remoteKustomization(o *object, spec fluxKustomization, dir string) []*object {
	var source fluxSource
	found := c.find(sourceGroup, "GitRepository", spec.SourceRef.keyFrom(o))
	if spec.SourceRef.Kind != "GitRepository" || found == nil || found.decodeSpec(&source) != nil || source.Ref.Semver != "" {
		c.lose(o, "its path is neither in the input nor at a fixed reference of a GitRepository there",
			"convert the whole checkout, or copy the manifests into the output", "spec", "sourceRef")
		return nil
	}
	ref := cmp.Or(source.Ref.Commit, source.Ref.Name, source.Ref.Tag, source.Ref.Branch, "master")
	return []*object{remoteBase(o, source.URL, dir, ref, spec.TargetNamespace)}
}

func remoteBase(owner *object, repository, dir, ref, namespace string) *object {
	base := newObject("keelson.io/v1", remoteKind, namespace, owner.GetName())
	base.file, base.Object["url"] = owner.file, repository+"//"+dir+"?ref="+url.QueryEscape(ref)
	return base
}
