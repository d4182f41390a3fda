package kustomize

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing/fstest"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/manifest"
	"keelson.io/keelson/source/snapshot"
)

// helmChart is a chart that a kustomization inflates, and where it says so.
type helmChart struct {
	types.HelmGlobals
	types.HelmChart
	at document.Position
}

// helmCharts inflates a kustomization's charts, and takes their fields out of it.
func (g *gatherer) helmCharts(s scope, root *document.Value, made *generated) {
	entries := slices.Concat(field(root, "helmCharts").All(), field(root, "helmChartInflationGenerator").All())
	if len(entries) == 0 {
		return
	}
	g.Opaque = true
	var k types.Kustomization
	if err := k.Unmarshal(root.AppendJSON(nil)); err != nil {
		g.report(s, root.Fault("", "%.200s", err))
		return
	}
	k.FixKustomization()
	for i, stated := range k.HelmCharts {
		c := helmChart{*cmp.Or(k.HelmGlobals, &types.HelmGlobals{}), stated, entries[min(i, len(entries)-1)].Position}
		c.Namespace = cmp.Or(c.Namespace, s.namespace)
		g.inflate(s, c, made)
	}
	remove(root, "helmCharts")
	remove(root, "helmChartInflationGenerator")
}

// helmGenerator inflates the chart of a HelmChartInflationGenerator.
func (g *gatherer) helmGenerator(s scope, config *document.Value, made *generated) {
	g.Opaque = true
	c := helmChart{at: config.Position}
	if err := json.Unmarshal(config.AppendJSON(nil), &c); err != nil {
		g.report(s, config.Fault("check its dashes, quotes and indentation", "%.200s", err))
		return
	}
	g.inflate(s, c, made)
}

func (c *helmChart) check() []snapshot.Fault {
	switch {
	case c.Name == "":
		return []snapshot.Fault{c.at.Fault("add the chart's name", "the entry has no name")}
	case !slices.Contains([]string{"", "merge", "override", "replace"}, c.ValuesMerge):
		return []snapshot.Fault{c.at.Fault("write merge, override or replace", "valuesMerge is %.80q", c.ValuesMerge)}
	case strings.Contains(c.NameTemplate, "{{"):
		return []snapshot.Fault{c.at.Fault("set releaseName", "nameTemplate is not run, since the name must be the same in each build")}
	}
	return nil
}

// folder is where kustomize looks for the chart before it pulls one.
func (c *helmChart) folder() string {
	home := cmp.Or(c.ChartHome, types.HelmDefaultHome)
	if c.Version != "" && c.Repo != "" {
		home = path.Join(home, c.Name+"-"+c.Version)
	}
	return path.Join(home, c.Name)
}

// inflate makes the objects that `helm template` would print for kustomize.
func (g *gatherer) inflate(s scope, c helmChart, made *generated) {
	if faults := c.check(); faults != nil {
		g.report(s, faults...)
		return
	}
	files := g.valuesFiles(s, c)
	archive := g.archive(s, c)
	if archive == nil || !g.mayWait() || g.Unfetched {
		return
	}
	if g.input.Pool == nil {
		g.report(s, c.at.Fault("install the chart with a HelmChart object", "this program renders no charts for kustomize"))
		return
	}
	objects, err := g.render(c, archive, files)
	if err != nil {
		g.noteUnfinished(err)
		g.report(s, c.at.Fault("", "chart %s: %s", c.Name, err))
		return
	}
	if c.Namespace != "" && c.Namespace != "default" && slices.ContainsFunc(objects, lacksNamespace) {
		g.report(s, advice(c.at, "unless a patch sets it, they go to the namespace default",
			"chart %s gives some objects no namespace, and kustomize leaves a chart's namespaces alone", c.Name))
	}
	g.addObjects(s, objects, made)
}

func lacksNamespace(object *document.Value) bool {
	stated := snapshot.Object{APIVersion: object.Get("apiVersion").Str(), Kind: object.Get("kind").Str()}
	// Whether a custom resource has a namespace is not known here.
	isBuiltIn := !strings.Contains(manifest.Group(stated.APIVersion), ".") || strings.Contains(stated.APIVersion, ".k8s.io/")
	return isBuiltIn && object.Get("metadata").Get("namespace").Str() == "" && manifest.Namespace(stated) != ""
}

// archive packs the chart if it is in its folder, and otherwise fetches it.
func (g *gatherer) archive(s scope, c helmChart) []byte {
	folder := path.Join(s.folder, c.folder())
	if !path.IsAbs(c.ChartHome) && s.origin.holds(folder) {
		if _, err := s.origin.read(path.Join(folder, "Chart.yaml")); !errors.Is(err, fs.ErrNotExist) {
			return g.pack(s, c, folder)
		}
	}
	if c.Repo == "" {
		g.report(s, c.at.Fault("add the chart there, or set repo", "%.200q is no chart in the source", c.folder()))
		return nil
	}
	address := Address{Chart: c.Name, ChartRepository: c.Repo, ChartVersion: c.Version}
	if c.Devel && c.Version == "" {
		address.ChartVersion = ">0.0.0-0"
	}
	if fetched := g.fetch(s, c.at, address); fetched != nil {
		return fetched.Archive
	}
	return nil
}

func (g *gatherer) pack(s scope, c helmChart, folder string) []byte {
	names, err := s.origin.list(folder)
	if err != nil {
		g.report(s, c.at.Fault("", "chart %s: %s", c.Name, err))
		return nil
	}
	files := fstest.MapFS{}
	for _, name := range names {
		data, err := s.origin.read(name)
		if err != nil {
			g.report(s.in(name), asFault(err))
			return nil
		}
		files[relative(folder, name)] = &fstest.MapFile{Data: data}
	}
	if !g.mayWait() {
		return nil
	}
	archive, err := chart.Pack(files)
	if err != nil {
		g.report(s, c.at.Fault("", "chart %s: %s", c.Name, err))
		return nil
	}
	return archive.Data
}

// hook is a hook of Helm's release record.
type hook struct {
	Manifest string
	Events   []string
}

func (g *gatherer) render(c helmChart, archive []byte, files valuesFiles) ([]*document.Value, error) {
	values, err := c.values(archive, files)
	if err != nil {
		return nil, err
	}
	output, err := g.input.Pool.Render(g.ctx, render.Input{
		Archive: archive, Values: values, Template: true, KubeVersion: c.KubeVersion, APIVersions: c.ApiVersions,
		Name: cmp.Or(c.ReleaseName, c.NameTemplate, "release-name"), Namespace: cmp.Or(c.Namespace, "default"),
	})
	if err != nil {
		return nil, err
	}
	var texts []string
	if c.IncludeCRDs {
		texts = output.CRDs
	}
	texts = append(texts, output.Manifest)
	var hooks []hook
	if output.Hooks != nil && !c.SkipHooks {
		if err := json.Unmarshal(output.Hooks, &hooks); err != nil {
			return nil, err
		}
	}
	for _, h := range hooks {
		if !c.SkipTests || !slices.Contains(h.Events, "test") {
			texts = append(texts, h.Manifest+"\n")
		}
	}
	return inflatedObjects(texts)
}

// inflatedObjects marks each object as kustomize does, which spares it the namespace transformer.
func inflatedObjects(texts []string) (objects []*document.Value, err error) {
	for _, rendered := range texts {
		text, fault := document.Decode([]byte(rendered))
		if fault != nil {
			return nil, errors.New("in its output, " + fault.Cause)
		}
		for doc := range document.Read(text, false) {
			if i := slices.IndexFunc(doc.Faults, isError); i >= 0 {
				return nil, errors.New("in its output, " + doc.Faults[i].Cause)
			}
			for _, object := range itemsOf(doc.Root) {
				if object.Get("kind").Str() == "" || object.Get("metadata").Get("name").Unset() {
					return nil, errors.New("in its output, an object has no kind or no name")
				}
				objects = append(objects, annotated(object, konfig.HelmGeneratedAnnotation, "true"))
			}
		}
	}
	return objects, nil
}
