package convert

import (
	"cmp"
	"path"
	"reflect"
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
	var objects []*object
	for _, source := range app.sources() {
		objects = append(objects, c.buildSource(u, &app, source)...)
	}
	isChart := func(o *object) bool { return o.GetAPIVersion() == helmAPIVersion }
	if app.createsNamespace() && slices.ContainsFunc(objects, func(o *object) bool { return !isChart(o) }) {
		namespace := newObject("v1", "Namespace", "", app.Destination.Namespace)
		namespace.file, namespace.implied = o.file, true
		objects = append(objects, namespace)
	}
	return objects
}

func (app *application) sources() []applicationSource {
	if app.Source != nil && len(app.Sources) == 0 {
		return []applicationSource{*app.Source}
	}
	return app.Sources
}

// lenderOf gives the source and the path that the name of a values file means, if it is "$ref/path".
func (app *application) lenderOf(name string) (lender applicationSource, file string, found bool) {
	ref, file, _ := strings.Cut(name, "/")
	i := slices.IndexFunc(app.Sources, func(s applicationSource) bool { return "$"+s.Ref == ref })
	if i < 0 {
		return lender, "", false
	}
	return app.Sources[i], file, true
}

func (app *application) createsNamespace() bool {
	return app.Destination.Namespace != "" && slices.Contains(app.SyncPolicy.SyncOptions, "CreateNamespace=true")
}

func (c *cluster) buildSource(u *unit, app *application, source applicationSource) []*object {
	o, dir := u.owner, inRepository(source.Path)
	own := source.Chart == "" && c.isOwnRepository(o, source)
	var objects []*object
	switch {
	case source.Plugin != nil && own && c.repo.hasKustomization(dir):
		// Most plugins only add helmCharts or ksops to kustomize.
		u.suspended = true
		c.lose(o, "its plugin is not run, and its folder is built as a kustomization", "check that the plugin does no more"+thenResume,
			"spec", "source", "plugin")
		objects = c.buildFolder(o, dir, false, types.Kustomization{}, nil)
	case source.Plugin != nil:
		c.lose(o, "it uses a plugin", "save what the plugin prints in the output", "spec", "source", "plugin")
	case source.Chart != "" || own && source.Path != "" && c.repo.has(path.Join(dir, "Chart.yaml")):
		return c.translateHelmSource(u, app, source)
	case source.Path == "" && source.Ref != "": // It only lends its values files.
	case own:
		objects = c.buildFolder(o, dir, source.Directory.Recurse, source.kustomization(dir), func(name string) bool {
			return name != dir && !source.includes(dir, name)
		})
	case !reflect.ValueOf(source.Helm).IsZero() || !reflect.ValueOf(source.Directory).IsZero() || strings.HasPrefix(source.RepoURL, "oci://"):
		c.lose(o, "its chart or folder is in another repository, and is no kustomization",
			"copy it into the input, name the input as its repoURL, and convert again", "spec", "source")
	default:
		objects = append(objects, c.remoteBase(o, source.RepoURL, dir, cmp.Or(source.TargetRevision, "HEAD"), source.kustomization(dir)))
	}
	for _, built := range objects {
		// Keelson would put an object with no namespace in default.
		stated := snapshot.Object{APIVersion: built.GetAPIVersion(), Kind: built.GetKind()}
		if built.deferred != nil {
			built.deferred.defaultNamespace(app.Destination.Namespace)
		} else if built.GetNamespace() == "" && manifest.Namespace(stated) != "" {
			built.SetNamespace(app.Destination.Namespace)
		}
	}
	return objects
}

// kustomization is what the source adds on top of its folder.
func (s applicationSource) kustomization(dir string) types.Kustomization {
	k := s.Kustomize
	top := types.Kustomization{
		NamePrefix: k.NamePrefix, NameSuffix: k.NameSuffix, Namespace: k.Namespace,
		CommonAnnotations: k.CommonAnnotations, Patches: k.Patches, Replicas: k.Replicas,
	}
	if len(k.CommonLabels) > 0 {
		top.Labels = []types.Label{{Pairs: k.CommonLabels, IncludeSelectors: !k.LabelWithoutSelector}}
	}
	for _, image := range k.Images {
		top.Images = append(top.Images, parseImage(image))
	}
	for _, component := range k.Components {
		top.Components = append(top.Components, inRepository(path.Join(dir, component)))
	}
	return top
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
	if c.leavesOutController(o, source.Chart) {
		return nil
	}
	h := newHelmChart(o, "kube-system", cmp.Or(helm.ReleaseName, o.GetName()))
	lose := func(cause, hint string, keys ...string) {
		h.incomplete = true
		c.lose(o, cause, hint+", then remove the HelmChart's keelson.io/suspend", append([]string{"spec", "source"}, keys...)...)
	}
	h.spec.TargetNamespace = cmp.Or(app.Destination.Namespace, "default")
	h.spec.CreateNamespace, h.spec.TakeOwnership = app.createsNamespace(), true
	h.setVersion(source.TargetRevision)
	switch {
	case source.Chart == "":
		relative, err := c.copyChart(u, inRepository(source.Path))
		if err != nil {
			lose("its chart can't be copied: "+err.Error(), "set spec.chart", "path")
		}
		if metadata, _ := c.repo.read(path.Join(inRepository(source.Path), "Chart.yaml")); controllerManifests.Match(metadata) {
			lose("its chart would start Flux or Argo CD again", "take that out of the chart", "path")
		}
		h.spec.Chart, h.spec.Version = relative, ""
	case strings.HasPrefix(source.RepoURL, "http"):
		h.spec.Repo, h.spec.Chart = source.RepoURL, source.Chart
	default:
		h.spec.Chart = "oci://" + path.Join(strings.TrimPrefix(source.RepoURL, "oci://"), source.Chart)
	}
	for _, name := range helm.ValueFiles {
		if text, ignorable := c.readValuesFile(o, app, source, name); ignorable || text != nil && h.addValuesText(string(text)) == nil {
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
// It gives nil for a file that can't be had, which is ignorable only if Argo CD would not find it either.
func (c *cluster) readValuesFile(o *object, app *application, source applicationSource, name string) (text []byte, ignorable bool) {
	lender, file, isLent := app.lenderOf(name)
	switch {
	case isLent && c.isOwnRepository(o, lender):
		name = file
	case isLent, source.Chart != "", strings.Contains(name, "://"):
		return nil, false
	case !path.IsAbs(name):
		name = path.Join(source.Path, name)
	}
	data, err := c.repo.read(inRepository(name))
	decoded, fault := document.Decode(data)
	if err != nil || fault != nil {
		return nil, source.Helm.IgnoreMissing && !c.repo.has(inRepository(name))
	}
	return append([]byte{}, decoded...), false
}
