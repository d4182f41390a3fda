// Package manifest turns the documents of a file into Kubernetes objects, and
// says what is wrong with those that the cluster would refuse or misread.
package manifest

import (
	"bytes"
	"cmp"
	"iter"
	"path"
	"regexp"
	"slices"
	"strings"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
)

// Limits on one file.
const (
	MaxFileSize = 64 << 20
	MaxObjects  = 5000

	maxFaults = 20
)

// Options are the steps between a document and its object.
type Options struct {
	// Substitute rewrites an object's canonical JSON. It may be nil.
	Substitute func(json []byte) ([]byte, error)
	// Decrypted reports whether a scalar came from an encrypted value, so that
	// a chart must not hold it. It may be nil.
	Decrypted func(scalar string) bool
	// ValuesFile gives the text, in the clear, of a file that a chart takes values from. It may be nil.
	ValuesFile func(name string) (text []byte, encrypted bool, err error)
	// Source names the source in the address of a chart that is given by a relative path.
	Source string
	// StandIns says that encrypted values have been replaced, not decrypted.
	StandIns bool
}

// Result is what a file holds.
type Result struct {
	// State is Parsed, Broken, or Skipped for a file that is not a manifest.
	State   snapshot.State
	Objects []snapshot.Object
	Faults  []snapshot.Fault
	// Substituted says that the objects depend on more than the file.
	Substituted bool
}

// TooLarge is the fault of a file that is past MaxFileSize.
func TooLarge(name string) snapshot.Fault {
	fault := document.Position{}.Fault("split it into several files", "the file is larger than the limit of %d MB", MaxFileSize>>20)
	fault.File = name
	return fault
}

// Documents yields the documents of a file's decoded text.
func Documents(name string, text []byte) iter.Seq[document.Document] {
	// kubectl and k3s end every line, which shows in a block scalar at the end of the file.
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(slices.Clip(text), '\n')
	}
	return document.Read(text, strings.EqualFold(path.Ext(name), ".json"))
}

// Parse makes objects of documents. The text, if any, is what they were read from.
func Parse(name string, text []byte, documents iter.Seq[document.Document], options Options) Result {
	p := parser{Options: options, name: name, text: text, seen: map[identity]int{}}
	for doc := range documents {
		p.document(doc)
		if p.stopped() {
			break
		}
	}
	result := p.result()
	slices.SortStableFunc(result.Faults, func(a, b snapshot.Fault) int { return cmp.Compare(a.Line, b.Line) })
	result.Faults = slices.Compact(result.Faults)
	for i := range result.Faults {
		result.Faults[i].File = cmp.Or(result.Faults[i].File, name)
	}
	return result
}

type identity struct{ group, kind, namespace, name string }

type parser struct {
	Options
	name    string
	text    []byte
	scratch []byte

	objects []snapshot.Object
	seen    map[identity]int
	count   int
	// doubt is that of the object at hand.
	doubt string
	// documentSize is that of the objects of the document at hand, and chartValues that of the values of the object at hand.
	documentSize, chartValues document.Size

	faults           []snapshot.Fault
	errors, warnings int

	// What the documents turned out to be decides whether this is a manifest.
	manifest, foreign, unreadable bool
	suspect                       *snapshot.Fault
	substituted                   bool
}

func (p *parser) add(fault snapshot.Fault) {
	count := &p.errors
	if fault.Warning {
		count = &p.warnings
	}
	*count++
	if *count <= maxFaults {
		p.faults = append(p.faults, fault)
	}
}

func (p *parser) stopped() bool {
	return p.count > MaxObjects || p.errors >= maxFaults && (p.manifest || p.unreadable)
}

func (p *parser) result() Result {
	switch {
	case p.foreign && !p.manifest && !p.unreadable:
		result := Result{State: snapshot.Skipped}
		if p.suspect != nil {
			p.suspect.Warning = true
			p.suspect.Cause += ", so the file is skipped"
			result.Faults = []snapshot.Fault{*p.suspect}
		}
		return result
	case p.errors > 0:
		// Some other tool's file, in a dialect of its own, can't be told from a damaged manifest.
		if first := &p.faults[0]; p.unreadable && !bytes.Contains(p.text, []byte("apiVersion")) &&
			!strings.Contains(first.Hint, ".keelsonignore") {
			first.Hint += "; if the file is not a manifest, list it in .keelsonignore"
		}
		return Result{State: snapshot.Broken, Faults: p.faults}
	}
	p.checkK3sVariables()
	objects := slices.DeleteFunc(p.objects, func(o snapshot.Object) bool { return o.JSON == nil })
	return Result{State: snapshot.Parsed, Objects: objects, Faults: p.faults, Substituted: p.substituted}
}

func (p *parser) document(doc document.Document) {
	p.documentSize = document.Size{}
	sound := true
	for _, fault := range doc.Faults {
		p.add(fault)
		sound = sound && fault.Warning
	}
	switch root := doc.Root; {
	case root == nil:
		p.unreadable = true
	case !sound:
		p.manifest = p.manifest || typed(root) || hasTypedItem(root)
		p.foreign = true
	case root.Kind == document.Map && len(root.Children) == 0:
		p.foreign = true
	default:
		p.item(root)
	}
}

func typed(v *document.Value) bool {
	return !v.Get("apiVersion").Unset() && !v.Get("kind").Unset() && !isToolConfig(v)
}

func hasTypedItem(list *document.Value) bool {
	return list.Is(document.List) && slices.ContainsFunc(list.Children, func(c document.Child) bool { return typed(&c.Value) })
}

// toolGroups look like API groups, but belong to programs that read files.
var toolGroups = []string{
	"skaffold", "backstage.io", "kind.x-k8s.io", "k3d.io", "kubeadm.k8s.io", "audit.k8s.io", "eksctl.io", "k0sctl.k0sproject.io", "kpt.dev",
}

func isToolConfig(v *document.Value) bool {
	group := Group(v.Get("apiVersion").Str())
	return slices.Contains(toolGroups, group) || strings.HasSuffix(group, ".config.k8s.io") ||
		v.Get("apiVersion").Str() == "v1" && v.Get("kind").Str() == "Config"
}

// Group returns the API group of an apiVersion.
func Group(apiVersion string) string {
	if group, _, found := strings.Cut(apiVersion, "/"); found {
		return group
	}
	return ""
}

// item takes an object, or a list of any shape.
func (p *parser) item(v *document.Value) {
	kind, items := v.Get("kind").Str(), v.Get("items")
	namedList := strings.HasSuffix(kind, "List")
	switch {
	case hasTypedItem(v):
		p.items(v, nil)
	case hasTypedItem(items), typed(v) && namedList && items.Is(document.List):
		p.manifest = true
		p.items(items, v)
	case typed(v) && kind == "List":
		p.manifest = true
		p.add(v.Fault(`write "items: []" if it is meant to be empty`, "the List has no list of items"))
	case typed(v):
		p.manifest = true
		p.object(v)
	default:
		p.untyped(v)
	}
}

func (p *parser) items(items, list *document.Value) {
	for i := 0; i < len(items.Children) && !p.stopped(); i++ {
		item := items.Children[i].Value
		if item.Kind == document.Null {
			continue
		}
		// The API server leaves the type off the items of a typed list.
		kind := strings.TrimSuffix(list.Get("kind").Str(), "List")
		if kind != "" && typed(list) && item.Kind == document.Map && item.Get("kind") == nil && item.Get("apiVersion") == nil {
			item = item.With("kind", document.Text(kind))
			item = item.With("apiVersion", *list.Get("apiVersion"))
		}
		p.item(&item)
	}
}

// untyped notes a document that is no object: an error among objects, and
// otherwise a sign that the file is not a manifest.
func (p *parser) untyped(v *document.Value) {
	p.foreign = true
	if p.errors >= maxFaults && p.suspect != nil {
		return
	}
	fault, suspicious := describeUntyped(v)
	p.add(fault)
	if suspicious && p.suspect == nil {
		p.suspect = &fault
	}
}

func describeUntyped(v *document.Value) (fault snapshot.Fault, suspicious bool) {
	const otherwise = ", or list the file in .keelsonignore"
	if v.Kind != document.Map {
		if offset, cause, hint := document.Template(v.Str()); offset >= 0 {
			return v.Fault(hint, "found %s", cause), true
		}
		return v.Fault("give it apiVersion, kind and metadata"+otherwise, "the document is %s, not an object", v.Kind), v.Kind != document.List
	}
	if isToolConfig(v) && !v.Get("kind").Unset() {
		if Group(v.Get("apiVersion").Str()) == "kustomize.config.k8s.io" {
			return v.Fault("name it kustomization.yaml"+otherwise, "kustomize does not read a file of this name"), true
		}
		return v.Fault("move it to a file of its own", "the document configures a tool, and is not an object for the cluster"), false
	}
	var missing []string
	hint := ""
	for _, key := range []string{"apiVersion", "kind"} {
		if !v.Get(key).Unset() {
			continue
		}
		missing = append(missing, key)
		if slip := misspelt(v, key); slip != "" && hint == "" {
			hint = "write " + key + " in place of " + slip
		}
	}
	suspicious = len(missing) == 1 || hint != "" || v.Get("metadata").Get("name") != nil
	if hint == "" {
		hint = "add " + strings.Join(missing, " and ") + otherwise
	}
	return v.Fault(hint, "the document has no %s", strings.Join(missing, " or ")), suspicious
}

var k3sVariable = regexp.MustCompile(
	`%\{(CLUSTER_(DNS|DOMAIN)\w*|DEFAULT_LOCAL_STORAGE_PATH|SYSTEM_DEFAULT_REGISTRY\w*|PREFERRED_ADDRESS_TYPES)\}%`)

// checkK3sVariables warns of a copy of one of k3s's packaged files.
func (p *parser) checkK3sVariables() {
	if !bytes.Contains(p.text, []byte("}%")) {
		return
	}
	at := document.Position{}
	for line := range bytes.Lines(p.text) {
		at.Line++
		if found := k3sVariable.FindIndex(line); found != nil && !bytes.HasPrefix(bytes.TrimSpace(line), []byte("#")) {
			at.Column = int32(found[0] + 1)
			p.add(at.Warning("write the value itself",
				"%s is applied as written, since k3s fills it in only in its own packaged files", line[found[0]:found[1]]))
		}
	}
}
