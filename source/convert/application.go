package convert

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/manifest"
	"keelson.io/keelson/source/snapshot"
)

// application is the spec of Argo CD's Application.
type application struct {
	Source      *applicationSource  `json:"source"`
	Sources     []applicationSource `json:"sources"`
	Destination struct {
		Server, Name, Namespace string
	} `json:"destination"`
	SyncPolicy struct {
		Automated *struct {
			Prune bool `json:"prune"`
		} `json:"automated"`
		SyncOptions []string `json:"syncOptions"`
	} `json:"syncPolicy"`
}

type applicationSource struct {
	RepoURL        string `json:"repoURL"`
	TargetRevision string `json:"targetRevision"`
	Path           string `json:"path"`
	Chart          string `json:"chart"`
	Ref            string `json:"ref"`
	Directory      struct {
		Recurse          bool `json:"recurse"`
		Include, Exclude string
	} `json:"directory"`
	Plugin *struct{} `json:"plugin"`
	Helm   struct {
		ReleaseName   string         `json:"releaseName"`
		ValueFiles    []string       `json:"valueFiles"`
		IgnoreMissing bool           `json:"ignoreMissingValueFiles"`
		Values        string         `json:"values"`
		ValuesObject  map[string]any `json:"valuesObject"`
		Parameters    []struct {
			Name, Value string
			ForceString bool `json:"forceString"`
		} `json:"parameters"`
		FileParameters []struct{} `json:"fileParameters"`
		SkipCRDs       bool       `json:"skipCrds"`
	} `json:"helm"`
	Kustomize struct {
		NamePrefix, NameSuffix, Namespace string
		Images, Components                []string
		CommonLabels, CommonAnnotations   map[string]string
		LabelWithoutSelector              bool
		Patches                           []types.Patch
		Replicas                          []types.Replica
	} `json:"kustomize"`
}

var applicationFields = strings.Fields("source sources destination syncPolicy project revisionHistoryLimit info")

func (c *cluster) buildApplication(u *unit) []*object {
	o := u.owner
	var app application
	if err := o.decodeSpec(&app); err != nil {
		c.lose(o, "its spec can't be read: "+err.Error(), "correct it", "spec")
		return nil
	}
	if to := cmp.Or(app.Destination.Server, app.Destination.Name); !strings.Contains(to, "kubernetes.default.svc") && to != "in-cluster" {
		c.warn(o, "its destination is "+to, "give its file to the Keelson of that cluster alone", "spec", "destination")
	}
	c.loseOthers(o, applicationFields, "spec")
	if app.SyncPolicy.Automated == nil {
		c.warn(o, "it is synced by hand, and Keelson applies each change", "use keelson suspend to hold it", "spec", "syncPolicy")
	} else {
		u.noPrune = !app.SyncPolicy.Automated.Prune
	}
	if app.Source != nil && len(app.Sources) == 0 {
		app.Sources = []applicationSource{*app.Source}
	}
	var objects []*object
	for _, source := range app.Sources {
		objects = append(objects, c.buildSource(u, &app, source)...)
	}
	isChart := func(o *object) bool { return o.GetAPIVersion() == helmAPIVersion }
	if app.createsNamespace() && slices.ContainsFunc(objects, func(o *object) bool { return !isChart(o) }) {
		namespace := newObject("v1", "Namespace", "", app.Destination.Namespace)
		namespace.file = o.file
		objects = append(objects, namespace)
	}
	return objects
}

func (app *application) createsNamespace() bool {
	return app.Destination.Namespace != "" && slices.Contains(app.SyncPolicy.SyncOptions, "CreateNamespace=true")
}

func (c *cluster) buildSource(u *unit, app *application, source applicationSource) []*object {
	o, dir := u.owner, inRepository(source.Path)
	switch {
	case source.Plugin != nil:
		c.lose(o, "it uses a plugin", "save what the plugin prints in the output", "spec", "source", "plugin")
		return nil
	case source.Chart != "" || source.Path != "" && c.repo.has(path.Join(dir, "Chart.yaml")):
		return c.translateHelmSource(u, app, source)
	case source.Path == "" && source.Ref != "":
		return nil // It only lends its values files.
	case !c.repo.has(dir):
		return []*object{remoteBase(o, source.RepoURL, dir, cmp.Or(source.TargetRevision, "HEAD"), app.Destination.Namespace)}
	}
	k := source.Kustomize
	objects := c.buildFolder(o, dir, source.Directory.Recurse, func(top *types.Kustomization) {
		top.Resources = slices.DeleteFunc(top.Resources, func(name string) bool { return name != dir && !source.includes(dir, name) })
		top.NamePrefix, top.NameSuffix, top.Namespace = k.NamePrefix, k.NameSuffix, k.Namespace
		top.CommonAnnotations, top.Patches, top.Replicas = k.CommonAnnotations, k.Patches, k.Replicas
		top.Labels = []types.Label{{Pairs: k.CommonLabels, IncludeSelectors: !k.LabelWithoutSelector}}
		for _, image := range k.Images {
			top.Images = append(top.Images, parseImage(image))
		}
		for _, component := range k.Components {
			top.Components = append(top.Components, inRepository(path.Join(dir, component)))
		}
	})
	for _, built := range objects {
		// Keelson would put an object with no namespace in default.
		stated := snapshot.Object{APIVersion: built.GetAPIVersion(), Kind: built.GetKind()}
		if built.GetNamespace() == "" && manifest.Namespace(stated) != "" {
			built.SetNamespace(app.Destination.Namespace)
		}
	}
	return objects
}

// includes applies a directory's include and exclude, each a pattern or several in braces.
func (s applicationSource) includes(dir, name string) bool {
	name = strings.TrimPrefix(name, dir+"/")
	matches := func(patterns string) bool {
		return slices.ContainsFunc(strings.Split(strings.Trim(patterns, "{}"), ","), func(pattern string) bool {
			// In Argo CD a star also matches a slash.
			fits, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
			return fits
		})
	}
	return !matches(s.Directory.Exclude) && (s.Directory.Include == "" || matches(s.Directory.Include))
}

// parseImage reads "[old=]name[:tag|@digest]", as kustomize edit set image does.
func parseImage(text string) types.Image {
	var image types.Image
	old, name, renamed := strings.Cut(text, "=")
	if !renamed {
		name = text
	}
	name, image.Digest, _ = strings.Cut(name, "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		name, image.NewTag = name[:colon], name[colon+1:]
	}
	image.Name = name
	if renamed {
		image.Name, image.NewName = old, name
	}
	return image
}

// translateHelmSource makes a release of what Argo CD only rendered, so the HelmChart takes its objects over.
func (c *cluster) translateHelmSource(u *unit, app *application, source applicationSource) []*object {
	o, helm := u.owner, source.Helm
	h := newHelmChart(o, "kube-system", cmp.Or(helm.ReleaseName, o.GetName()))
	lose := func(cause, hint string, keys ...string) {
		h.incomplete = true
		c.lose(o, cause, hint+", then remove the HelmChart's keelson.io/suspend", append([]string{"spec", "source"}, keys...)...)
	}
	h.spec.TargetNamespace = cmp.Or(app.Destination.Namespace, "default")
	h.spec.CreateNamespace, h.spec.TakeOwnership = app.createsNamespace(), true
	h.spec.Version = strings.TrimPrefix(source.TargetRevision, "*")
	switch {
	case source.Chart == "":
		relative, err := c.copyChart(u, inRepository(source.Path))
		if err != nil {
			lose("its chart can't be copied: "+err.Error(), "set spec.chart", "path")
		}
		h.spec.Chart, h.spec.Version = relative, ""
	case strings.HasPrefix(source.RepoURL, "http"):
		h.spec.Repo, h.spec.Chart = source.RepoURL, source.Chart
	default:
		h.spec.Chart = "oci://" + path.Join(strings.TrimPrefix(source.RepoURL, "oci://"), source.Chart)
	}
	for _, name := range helm.ValueFiles {
		if text, found := c.readValuesFile(source, name); found && h.addValuesText(text) == nil || !found && helm.IgnoreMissing {
			continue
		}
		lose("its values file "+name+" is not a YAML map in the input", "copy its values into valuesContent", "helm", "valueFiles")
	}
	if helm.ValuesObject != nil {
		h.addValues(helm.ValuesObject)
	} else if err := h.addValuesText(helm.Values); err != nil {
		lose("its values can't be used: "+err.Error(), "copy them into valuesContent", "helm", "values")
	}
	for _, parameter := range helm.Parameters {
		h.set(parameter.Name, parameter.Value, parameter.ForceString)
	}
	if len(helm.FileParameters) > 0 {
		lose("fileParameters are not carried over", "copy them into valuesContent", "helm", "fileParameters")
	}
	if helm.SkipCRDs {
		c.warn(o, "Keelson installs a chart's crds/ unless another owner has them", "state those CRDs in a file", "spec", "source", "helm")
	}
	c.releases++
	return h.objects()
}

// readValuesFile reads "$ref/path" from the root of the input, and any other name from a chart that is there.
func (c *cluster) readValuesFile(source applicationSource, name string) (text string, found bool) {
	switch {
	case strings.HasPrefix(name, "$"):
		_, name, _ = strings.Cut(name, "/")
	case source.Chart != "":
		return "", false
	case !path.IsAbs(name):
		name = path.Join(source.Path, name)
	}
	data, err := c.repo.read(inRepository(name))
	decoded, fault := document.Decode(data)
	return string(decoded), err == nil && fault == nil
}
