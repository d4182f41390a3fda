package kustomize

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/kustomize/build"
	"keelson.io/keelson/source/snapshot"
)

// gatherer reads and vets all that a build needs before kustomize runs. That
// library can't be told to stay off the network, and its errors have no lines.
// What kustomize would fetch or generate with a program becomes a plain file.
type gatherer struct {
	Output
	input  Input
	source *origin
	// ctx is nil while only the source may be read; postponed then says that more is needed.
	ctx       context.Context
	postponed bool

	files map[string][]byte
	// objects counts what the build would load, a base once for each use.
	objects  int
	visited  map[visit]visitResult
	building []string
	// private holds the values of Secrets, to keep out of kustomize's errors.
	private []string
	// hasHelmChart says that a HelmChart or HelmChartConfig is among the objects.
	hasHelmChart bool

	remotes map[Address]*origin
	fetched []*Fetched
}

type visit struct {
	name, namespace string
	role            role
}

type visitResult struct {
	// name is what the build calls the file or folder, and objects what it adds to the count.
	name    string
	objects int
}

func newGatherer(input Input, source *origin) *gatherer {
	return &gatherer{
		input: input, source: source,
		files: map[string][]byte{}, visited: map[visit]visitResult{}, remotes: map[Address]*origin{},
	}
}

func isError(fault snapshot.Fault) bool { return !fault.Warning }

func advice(at document.Position, hint, format string, args ...any) snapshot.Fault {
	fault := at.Warning(hint, format, args...)
	fault.Advice = true
	return fault
}

func (g *gatherer) report(s scope, faults ...snapshot.Fault) {
	for _, fault := range faults {
		if fault.Warning && s.origin.isRemote() && (!fault.Advice || !g.Unfetched) {
			continue // The source's owner can do nothing about it.
		}
		fault = s.place(fault)
		hasRoom := len(g.Faults) < maxFaults || isError(fault) && !g.Failed()
		if hasRoom && !slices.Contains(g.Faults, fault) {
			g.Faults = append(g.Faults, fault)
		}
	}
}

func (g *gatherer) reportOfBuild(fault snapshot.Fault) {
	g.report(scope{origin: g.source, file: g.input.Name}, fault)
}

// load reads the scope's file in the clear. One that exists but is unusable is reported, and gives nil.
func (g *gatherer) load(s scope) (data []byte, exists bool) {
	data, err := s.origin.read(s.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false
	}
	if err == nil {
		data, err = g.input.Decrypt(s.file, data)
	}
	if err != nil {
		g.report(s, asFault(err))
		return nil, true
	}
	return append([]byte{}, data...), true
}

// add puts a file that no origin has into the build, and returns its path from the scope's folder.
func (g *gatherer) add(s scope, data []byte) string {
	name := fmt.Sprintf("⁅generated %d⁆", len(g.files))
	g.files[name] = data
	return relative(s.folder, name)
}

func relative(folder, name string) string {
	route, _ := filepath.Rel("/"+folder, "/"+name) // Rel can't fail on two absolute paths.
	return route
}

// folder gathers the kustomization in the scope's folder, and returns the folder's
// name in the build, or "" if it has no kustomization.
func (g *gatherer) folder(s scope) (builtAs string) {
	found := ""
	for _, base := range FileNames {
		s.file = path.Join(s.folder, base)
		data, exists := g.load(s)
		switch {
		case !exists:
			continue
		case found != "":
			g.report(s, document.Position{}.Fault("keep only one", "the folder also has %s", found))
		case data == nil:
			builtAs = s.folder
		default:
			g.objects++
			g.building = append(g.building, s.folder)
			builtAs = g.addKustomization(s, g.kustomization(s, data))
			g.building = g.building[:len(g.building)-1]
		}
		found = base
	}
	return builtAs
}

func (g *gatherer) addKustomization(s scope, data []byte) (folder string) {
	folder = s.folder
	if other, has := g.files[s.file]; has && !bytes.Equal(other, data) {
		folder = build.Variant(folder, len(g.files))
	}
	g.files[path.Join(folder, path.Base(s.file))] = data
	return folder
}

// kustomization returns a kustomization as the library is to see it.
func (g *gatherer) kustomization(s scope, data []byte) []byte {
	root, faults := parseKustomization(data)
	g.report(s, faults...)
	if slices.ContainsFunc(faults, isError) {
		g.Opaque = g.Opaque || remoteOrChart.Match(data)
		return nil
	}
	root = new(unshared(*root))
	s.namespace = cmp.Or(field(root, "namespace").Str(), s.namespace)
	follow(root, []string{"secretGenerator", "literals"}, func(v *document.Value) {
		_, value, _ := strings.Cut(v.Text, "=")
		g.private = append(g.private, v.Text, value)
	})
	g.checkPatches(s, root, "patches.patch", "patchesJson6902.patch")
	var made generated
	for _, ref := range references(root, kustomizationPaths) {
		if ref.role == plugin || ref.role == generator {
			g.plugins(s, ref, &made)
		} else {
			g.reference(s, ref)
		}
	}
	g.helmCharts(s, root, &made)
	made.addTo(root)
	if len(g.building) == 1 && g.hasHelmChart {
		appendTo(root, "configurations", g.add(s, []byte(helmChartReferences)))
	}
	return root.AppendJSON(nil)
}

// locate finds the file or folder that a reference names, fetching it if need be.
func (g *gatherer) locate(s scope, ref reference) (target scope, ok bool) {
	if remote.MatchString(ref.text) {
		o := g.remote(s, ref)
		if o == nil {
			return s, false
		}
		s.origin = o
		return s.in(o.entry), true
	}
	name := path.Join(s.folder, ref.text)
	switch {
	case !path.IsAbs(ref.text) && s.origin.holds(name):
		return s.in(name), true
	case s.origin.isRemote():
		g.report(s, ref.Fault("use another base", "%.200q is outside its repository", ref.text))
	default:
		g.report(s, ref.Fault("use a relative path, and if it leads to a base, make the source the folder that holds both and set --overlay",
			"%.200q is outside the source", ref.text))
	}
	return s, false
}

// open reads the file that a reference names. It gives nil if that can't be done, or not yet.
func (g *gatherer) open(s scope, ref reference) (target scope, data []byte) {
	target, ok := g.locate(s, ref)
	if !ok {
		return target, nil
	}
	data, exists := g.load(target)
	if !exists {
		g.report(s, ref.missing())
	}
	return target, data
}

// reference gathers what a path leads to, and points the path at that.
func (g *gatherer) reference(s scope, ref reference) {
	if ref.isInline() {
		g.inline(s, ref)
		return
	}
	target, ok := g.locate(s, ref)
	if !ok {
		return
	}
	if ref.role == resource && slices.Contains(g.building, target.file) {
		g.report(s, ref.Fault("remove it from one of the kustomizations", "%.200q leads back to this kustomization", ref.shown()))
		return
	}
	key := visit{target.file, s.namespace, ref.role}
	result, seen := g.visited[key]
	if seen {
		g.objects = min(g.objects+result.objects, math.MaxInt32/2)
	} else {
		before := g.objects
		result.name = g.fileOrFolder(target, ref.role)
		result.objects = g.objects - before
		g.visited[key] = result
	}
	switch {
	case result.name == "":
		g.report(s, ref.missing())
	case result.name != path.Join(s.folder, ref.text):
		ref.pointAt(relative(s.folder, result.name))
	}
}

// fileOrFolder gathers the scope's path, and returns its name in the build, or "" if there is no such thing.
func (g *gatherer) fileOrFolder(s scope, role role) string {
	data, exists := g.load(s)
	if data != nil {
		g.file(s, role, data)
	}
	if exists {
		return s.file
	}
	if role != resource {
		return ""
	}
	s.folder = s.file
	return g.folder(s)
}

// inline vets YAML that stands where a path could, and returns its documents, placed at the entry.
func (g *gatherer) inline(s scope, ref reference) (documents []document.Document) {
	for doc := range document.Read([]byte(ref.text), false) {
		if i := slices.IndexFunc(doc.Faults, isError); i >= 0 {
			g.report(s, ref.Fault(doc.Faults[i].Hint, "line %d of this entry: %s", doc.Faults[i].Line, doc.Faults[i].Cause))
			continue
		}
		doc.Root.Position = ref.Position
		doc.Root.Scalars(func(v *document.Value) { v.Position = ref.Position })
		documents = append(documents, doc)
	}
	return documents
}

// checkPatches holds inline patches to the limit on aliases. Whatever else is wrong with one is for kustomize to say.
func (g *gatherer) checkPatches(s scope, root *document.Value, fields ...string) {
	for _, keys := range fields {
		follow(root, strings.Split(keys, "."), func(patch *document.Value) {
			for doc := range document.Read([]byte(patch.Text), false) {
				for _, fault := range doc.Faults {
					if isError(fault) && strings.Contains(fault.Cause, "aliases") {
						g.report(s, patch.Fault(fault.Hint, "line %d of this patch: %s", fault.Line, fault.Cause))
					}
				}
			}
		})
	}
}

func (g *gatherer) file(s scope, role role, data []byte) {
	if role == content {
		g.files[s.file] = data
		return
	}
	text, fault := document.Decode(data)
	if fault != nil {
		g.report(s, *fault)
		return
	}
	g.files[s.file] = text
	if role == variables {
		g.private = append(g.private, strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '=' })...)
		return
	}
	for doc := range document.Read(text, false) {
		g.report(s, doc.Faults...)
		if doc.Root == nil {
			continue
		}
		g.note(doc.Root)
		if role == resource {
			g.objects += max(1, len(doc.Root.Get("items").All()))
			g.report(s, checkObject(doc.Root)...)
		}
	}
}

// note remembers what an object means for the build as a whole.
func (g *gatherer) note(object *document.Value) {
	if object.Get("kind").Str() == "Secret" {
		for _, field := range []string{"data", "stringData"} {
			object.Get(field).Scalars(func(v *document.Value) { g.private = append(g.private, v.Text) })
		}
	}
	g.hasHelmChart = g.hasHelmChart || strings.HasPrefix(object.Get("apiVersion").Str(), "helm.cattle.io/")
	for _, item := range object.Get("items").All() {
		g.note(&item.Value)
	}
}

func checkObject(v *document.Value) []snapshot.Fault {
	switch kind := v.Get("kind").Str(); {
	case v.Kind == document.Map && len(v.Children) == 0, strings.HasSuffix(kind, "List"):
	case kind == "":
		return []snapshot.Fault{v.Fault("add one, or take the file out of resources", "the document has no kind")}
	case v.Get("metadata").Get("name").Unset():
		return []snapshot.Fault{v.Fault("add a name below metadata", "the %.80s has no metadata.name", kind)}
	}
	return nil
}
