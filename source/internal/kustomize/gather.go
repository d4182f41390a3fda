package kustomize

import (
	"errors"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
)

// gatherer reads and vets all that a build needs before kustomize runs. That
// library can't be told to stay off the network, and its errors have no lines.
type gatherer struct {
	read  func(string) ([]byte, error)
	files map[string][]byte
	// objects counts what the build would load, a base once for each use, and
	// visited what each path adds to that.
	objects  int
	visited  map[visit]int
	building []string
	faults   []snapshot.Fault
	// private holds the values of Secrets, to keep out of kustomize's errors.
	private []string
}

type visit struct {
	name, from string
	role       role
}

func isError(fault snapshot.Fault) bool { return !fault.Warning }

func (g *gatherer) report(name string, faults ...snapshot.Fault) {
	for _, fault := range faults {
		fault.File = name
		if len(g.faults) < maxFaults || isError(fault) && !slices.ContainsFunc(g.faults, isError) {
			g.faults = append(g.faults, fault)
		}
	}
}

// load reads a file. One that exists but is unusable is reported, and gives nil.
func (g *gatherer) load(name string) (data []byte, exists bool) {
	data, err := g.read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false
	}
	if err == nil {
		return append([]byte{}, data...), true
	}
	fault, ok := errors.AsType[snapshot.Fault](err)
	if !ok {
		fault.Cause = err.Error()
	}
	g.report(name, fault)
	return nil, true
}

// folder gathers the kustomization in a folder, and reports whether it has one.
func (g *gatherer) folder(folder string) bool {
	found := ""
	for _, base := range FileNames {
		name := path.Join(folder, base)
		data, exists := g.load(name)
		switch {
		case !exists:
			continue
		case found != "":
			g.report(name, document.Position{}.Fault("keep only one", "the folder also has %s", path.Base(found)))
		case data != nil:
			g.objects++
			g.building = append(g.building, folder)
			g.kustomization(name, data)
			g.building = g.building[:len(g.building)-1]
		}
		found = name
	}
	return found != ""
}

func (g *gatherer) kustomization(name string, data []byte) {
	root, faults := parseKustomization(data)
	g.report(name, faults...)
	if slices.ContainsFunc(faults, isError) {
		return
	}
	for _, field := range root.Children {
		if strings.HasPrefix(strings.ToLower(field.Key), "helmchart") && len(field.Children) > 0 {
			g.report(name, field.KeyAt.Fault("install the chart with a HelmChart object",
				"%s needs the helm program, and is not supported", field.Key))
		}
	}
	follow(root, []string{"secretGenerator", "literals"}, func(v *document.Value) {
		_, value, _ := strings.Cut(v.Text, "=")
		g.private = append(g.private, v.Text, value)
	})
	g.files[name] = root.AppendJSON(nil)
	for _, ref := range references(root, kustomizationPaths) {
		g.reference(name, path.Dir(name), ref)
	}
}

// reference gathers what a path, written in the file from, leads to.
func (g *gatherer) reference(from, folder string, ref reference) {
	name := path.Join(folder, ref.text)
	switch {
	case ref.inline && !startsRemote(ref.text):
		g.inline(from, folder, ref)
		return
	case remote.MatchString(ref.text):
		// The URL is not shown, since it may carry a token.
		g.report(from, ref.Fault(`copy its files into the source, or start a local path with "./"`,
			"this names a remote base or file, and those are not fetched"))
		return
	case path.IsAbs(ref.text) || name == ".." || strings.HasPrefix(name, "../"):
		g.report(from, ref.Fault("copy it into the source, and use a relative path", "%.200q is outside the source", ref.text))
		return
	case ref.role == resource && slices.Contains(g.building, name):
		g.report(from, ref.Fault("remove it from one of the kustomizations", "%.200q leads back to this kustomization", ref.text))
		return
	}
	key := visit{name: name, role: ref.role}
	if ref.role == plugin {
		key.from = folder
	}
	if adds, seen := g.visited[key]; seen {
		g.objects = min(g.objects+adds, math.MaxInt32/2)
		return
	}
	before := g.objects
	g.visited[key] = 0
	defer func() { g.visited[key] = g.objects - before }()
	data, exists := g.load(name)
	switch {
	case data != nil:
		g.file(name, folder, ref.role, data)
	case exists, ref.role == resource && g.folder(name):
	case ref.role == resource:
		g.report(from, ref.Fault("add it, or correct the path", "%.200q is neither a file nor a folder with a kustomization.yaml", ref.text))
	default:
		g.report(from, ref.Fault("add it, or correct the path", "%.200q is not a file in the source", ref.text))
	}
}

func startsRemote(text string) bool {
	found := remote.FindStringIndex(text)
	return found != nil && (found[0] == 0 || !strings.ContainsAny(text[:found[0]], " \n{"))
}

func (g *gatherer) inline(from, folder string, ref reference) {
	for doc := range document.Read([]byte(ref.text), false) {
		if i := slices.IndexFunc(doc.Faults, isError); i >= 0 {
			g.report(from, ref.Fault(doc.Faults[i].Hint, "line %d of this entry: %s", doc.Faults[i].Line, doc.Faults[i].Cause))
		} else if ref.role == plugin {
			doc.Root.Position = ref.Position
			doc.Root.Scalars(func(v *document.Value) { v.Position = ref.Position })
			g.plugin(from, folder, doc)
		}
	}
}

func (g *gatherer) file(name, folder string, role role, data []byte) {
	if role == content {
		g.files[name] = data
		return
	}
	text, fault := document.Decode(data)
	if fault != nil {
		g.report(name, *fault)
		return
	}
	g.files[name] = text
	if role == variables {
		g.private = append(g.private, strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '=' })...)
		return
	}
	for doc := range document.Read(text, false) {
		g.report(name, doc.Faults...)
		if doc.Root == nil {
			continue
		}
		if doc.Root.Get("kind").Str() == "Secret" {
			for _, field := range []string{"data", "stringData"} {
				doc.Root.Get(field).Scalars(func(v *document.Value) { g.private = append(g.private, v.Text) })
			}
		}
		switch role {
		case resource:
			g.objects += max(1, len(doc.Root.Get("items").All()))
			g.object(name, doc.Root)
		case plugin:
			g.plugin(name, folder, doc)
		}
	}
}

func (g *gatherer) object(name string, v *document.Value) {
	switch kind := v.Get("kind").Str(); {
	case v.Kind == document.Map && len(v.Children) == 0, strings.HasSuffix(kind, "List"):
	case kind == "":
		g.report(name, v.Fault("add one, or take the file out of resources", "the document has no kind"))
	case v.Get("metadata").Get("name").Unset():
		g.report(name, v.Fault("add a name below metadata", "the %.80s has no metadata.name", kind))
	}
}

// plugin admits only kustomize's own transformers and generators.
func (g *gatherer) plugin(name, folder string, doc document.Document) {
	root := doc.Root
	kind := root.Get("kind").Str()
	if root.Get("apiVersion").Str() != "builtin" || kind == "HelmChartInflationGenerator" || strings.HasSuffix(kind, "List") {
		g.report(name, root.Fault("use kustomize's built-in fields, and list a SOPS file under resources",
			"%.80q is a plugin, and plugins are not run", kind))
		return
	}
	// Kustomize might resolve a doubled key the other way, to a path not seen here.
	if len(doc.Faults) > 0 {
		g.report(name, root.Fault("give each key once", "the configuration is ambiguous"))
		return
	}
	for _, ref := range references(root, pluginPaths) {
		g.reference(name, folder, ref)
	}
}
