package convert

import (
	"bytes"
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	gitconfig "github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/plumbing/transport"
)

// bootstrapName is the name that Flux gives the source that it was installed from.
const bootstrapName = "flux-system"

// sources knows which of the repositories that objects name is the input itself.
type sources struct {
	repo *repository
	// stated has the input's Flux sources and ArtifactGenerators, as they are written.
	stated []*object
	// own is keyed by sourceUse.id.
	own map[string]bool
}

// sourceUse is one place that names a path in a repository.
type sourceUse struct {
	by *object
	// id is the repository's host and path, or else the kind and name of a Flux source that the input lacks.
	id, path  string
	bootstrap bool
	hasURL    bool
}

// repositoryID is the same for a repository's web and SSH addresses.
func repositoryID(address string) (id string, onNetwork bool) {
	endpoint, err := transport.NewEndpoint(address)
	if err != nil || endpoint.Host == "" {
		return address, false
	}
	return strings.ToLower(endpoint.Host + "/" + strings.TrimSuffix(strings.Trim(endpoint.Path, "/"), ".git")), true
}

// remotes gives the checkout's git remotes that are on a network.
func (r *repository) remotes() (ids []string) {
	data, _ := r.read(".git/config") // The input need not be a checkout.
	config := gitconfig.New()
	_ = gitconfig.NewDecoder(bytes.NewReader(data)).Decode(config)
	for _, remote := range config.Section("remote").Subsections {
		for _, address := range remote.Options.GetAll("url") {
			if id, onNetwork := repositoryID(address); onNetwork {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// findSources decides by the checkout's remotes, then by Flux's bootstrap source, and only then by the paths that exist.
func (c *conversion) findSources(all []*object) {
	s := &sources{repo: c.repo, own: map[string]bool{"": true}}
	c.sources = s
	s.stated = slices.DeleteFunc(slices.Clone(all), func(o *object) bool {
		return o.GetKind() != "ArtifactGenerator" && (o.group() != sourceGroup || o.mapAt("spec")["url"] == nil)
	})
	var uses []sourceUse
	for _, o := range all {
		uses = append(uses, s.usesBy(o)...)
	}
	take := func(isOwn func(sourceUse) bool) (found bool) {
		for _, use := range uses {
			if isOwn(use) {
				s.own[use.id], found = true, true
			}
		}
		return found
	}
	remotes := c.repo.remotes()
	isFork := func(use sourceUse) bool {
		return use.hasURL && slices.ContainsFunc(remotes, func(id string) bool { return path.Base(id) == path.Base(use.id) })
	}
	bootstrapped := take(func(use sourceUse) bool { return use.bootstrap && !use.hasURL })
	if take(func(use sourceUse) bool { return slices.Contains(remotes, use.id) }) ||
		take(func(use sourceUse) bool { return use.bootstrap }) || bootstrapped || take(isFork) {
		return
	}
	uses = slices.DeleteFunc(uses, func(use sourceUse) bool { return use.hasURL && len(remotes) > 0 })
	if use, found := s.likeliest(uses, all); found && use.id != "" {
		s.own[use.id] = true
		c.warn(use.by, use.id+" is taken for the input, as the input has its paths",
			"if it is another repository, give the input a git remote and convert again", "spec")
	}
}

// likeliest gives a use of the one repository whose paths fit the input best.
func (s *sources) likeliest(uses []sourceUse, all []*object) (sourceUse, bool) {
	scores := map[string]int{}
	for _, use := range uses {
		switch {
		case use.path == ".":
		case !s.repo.has(use.path):
			scores[use.id]--
		case slices.ContainsFunc(all, func(o *object) bool { return isUnit(o) && strings.HasPrefix(o.file, use.path+"/") }):
			scores[use.id] += 2
		default:
			scores[use.id]++
		}
	}
	ids := slices.SortedFunc(maps.Keys(scores), func(a, b string) int { return cmp.Compare(scores[b], scores[a]) })
	if len(ids) == 0 || scores[ids[0]] <= 0 || len(ids) > 1 && scores[ids[0]] == scores[ids[1]] {
		return sourceUse{}, false
	}
	return uses[slices.IndexFunc(uses, func(use sourceUse) bool { return use.id == ids[0] })], true
}

func (s *sources) usesBy(o *object) (uses []sourceUse) {
	var kustomization fluxKustomization
	var release fluxRelease
	var app application
	var set applicationSet
	var generator artifactGenerator
	switch {
	case o.is(argoGroup, "ApplicationSet") && o.decodeSpec(&set) == nil:
		uses = set.uses(o)
	case o.is(kustomizeGroup, "Kustomization") && o.decodeSpec(&kustomization) == nil && kustomization.SourceRef.Name != "":
		if kustomization.SourceRef.Kind != "ExternalArtifact" {
			uses = append(uses, s.fluxUse(o, kustomization.SourceRef, kustomization.Path))
		}
	case o.is(helmGroup, "HelmRelease") && o.decodeSpec(&release) == nil && release.Chart.Spec.SourceRef.Kind == "GitRepository":
		uses = append(uses, s.fluxUse(o, release.Chart.Spec.SourceRef, release.Chart.Spec.Chart))
	case o.GetKind() == "ArtifactGenerator" && o.decodeSpec(&generator) == nil:
		for _, source := range generator.Sources {
			uses = append(uses, s.fluxUse(o, source.reference, "."))
		}
	case o.is(argoGroup, "Application") && o.decodeSpec(&app) == nil:
		for _, source := range app.sources() {
			if source.Chart == "" {
				uses = append(uses, argoUse(o, source, source.Path))
			}
			for _, name := range source.Helm.ValueFiles {
				if lender, file, found := app.lenderOf(name); found {
					uses = append(uses, argoUse(o, lender, file))
				}
			}
		}
	}
	return uses
}

func argoUse(o *object, source applicationSource, name string) sourceUse {
	id, _ := repositoryID(source.RepoURL)
	return sourceUse{by: o, id: id, path: inRepository(name), hasURL: id != ""}
}

func (s *sources) fluxUse(o *object, ref reference, name string) sourceUse {
	use := sourceUse{by: o, id: ref.Kind + " " + ref.Name, path: inRepository(name), bootstrap: ref.Name == bootstrapName}
	if stated := s.find(ref, o); stated != nil {
		address, _ := stated.mapAt("spec")["url"].(string)
		use.id, _ = repositoryID(address)
		use.hasURL = true
	}
	return use
}

// find gives a Flux source as it is written, or nil. A build may yet set the namespace of either object.
func (s *sources) find(ref reference, from *object) *object {
	namespace := cmp.Or(ref.Namespace, from.GetNamespace())
	var found *object
	for _, o := range s.stated {
		fits := o.GetKind() == ref.Kind && o.GetName() == ref.Name && (namespace == "" || cmp.Or(o.GetNamespace(), namespace) == namespace)
		if fits && (found == nil || sharedPrefix(o.file, from.file) > sharedPrefix(found.file, from.file)) {
			found = o
		}
	}
	return found
}

func sharedPrefix(a, b string) (length int) {
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}

// isOwnSource reports whether a Flux reference means the input.
func (c *conversion) isOwnSource(ref reference, from *object) bool {
	if !c.sources.own[c.sources.fluxUse(from, ref, "").id] {
		return false
	}
	var source fluxSource
	if stated := c.sources.find(ref, from); stated != nil && ref.Kind == "GitRepository" && stated.decodeSpec(&source) == nil {
		c.checkRevision(stated, cmp.Or(source.Ref.Commit, source.Ref.Name, source.Ref.Semver, source.Ref.Tag, source.Ref.Branch))
	}
	return true
}

// isOwnRepository reports whether an Application's source is the input.
func (c *conversion) isOwnRepository(o *object, source applicationSource) bool {
	own := c.sources.own[argoUse(o, source, "").id]
	if own {
		c.checkRevision(o, source.TargetRevision)
	}
	return own
}

func (c *conversion) checkRevision(o *object, revision string) {
	head, _ := c.repo.read(".git/HEAD") // The input need not be a checkout.
	checkedOut := strings.TrimPrefix(strings.TrimSpace(string(head)), "ref: refs/heads/")
	if !slices.Contains([]string{"", "HEAD", "main", "master", checkedOut}, strings.TrimPrefix(revision, "refs/heads/")) {
		c.warn(o, "it deploys "+revision+", and the input's files are converted as they are", "check that they are of that revision", "spec")
	}
}
