package manifest

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/spelling"
)

// object substitutes, checks and records one object.
func (p *parser) object(v *document.Value) {
	p.count++
	if p.count > MaxObjects {
		p.add(v.Fault("split it into several files", "the file has more than the limit of %d objects", MaxObjects))
		return
	}
	earlier := p.documentSize
	if !p.checkSize(v, earlier) || !p.checkValuesToFill(v) {
		return
	}
	p.checkRepeatedKind(v)
	p.doubt = doubtOf(v) // Substitution keeps no trace of a repeated key.
	secret := p.secretValues(v)
	json := p.encode(v)
	if p.Substitute != nil {
		rewritten, err := p.substitute(v, json)
		if err != nil {
			p.add(v.Fault("", "%s: %v", describe(v), err))
			return
		}
		if rewritten != v {
			if !p.checkSize(rewritten, earlier) {
				return
			}
			before := json
			v, json = rewritten, p.encode(rewritten)
			p.substituted = p.substituted || !bytes.Equal(before, json)
		}
	}
	errors, faults := p.errors, len(p.faults)
	if p.StandIns && snapshot.HoldsStandIn(string(json)) {
		v = p.fitStandIns(v)
		json = p.encode(v)
	}
	p.checkIdentity(v)
	if p.errors > errors {
		return
	}
	p.checkSpelling(v)
	p.checkNamespaceKey(v)
	p.checkStrings(v.Get("metadata"), "labels", "label")
	p.checkStrings(v.Get("metadata"), "annotations", "annotation")
	p.checkKeelsonAnnotations(v)
	if isHelm(v) {
		p.checkHelm(v)
	}
	if isHelm(v) && p.errors == errors {
		v, secret = p.withFiles(v, secret)
		json = p.encode(v)
	}
	// What kustomize built has no lines, so its faults go by the object's name.
	for i := faults; v.Line == 0 && i < len(p.faults); i++ {
		p.faults[i].Cause = describe(v) + ": " + p.faults[i].Cause
	}
	switch {
	case p.errors > 0:
	case len(secret) > 0:
		p.moveValuesToSecret(v, secret)
	default:
		p.record(v, json)
	}
}

func (p *parser) encode(v *document.Value) []byte {
	p.scratch = v.AppendJSON(p.scratch[:0])
	return bytes.Clone(p.scratch)
}

func (p *parser) substitute(v *document.Value, json []byte) (*document.Value, error) {
	rewritten, err := p.Substitute(json)
	if err != nil || bytes.Equal(rewritten, json) {
		return v, err
	}
	out, err := document.ParseJSON(rewritten)
	if err != nil {
		return nil, fmt.Errorf("after substitution: %w", err)
	}
	out.PlaceLike(v)
	return out, nil
}

func describe(v *document.Value) string {
	return fmt.Sprintf("%.80s %.253q", v.Get("kind").Str(), v.Get("metadata").Get("name").Str())
}

func (p *parser) record(v *document.Value, json []byte) {
	metadata := v.Get("metadata")
	object := snapshot.Object{
		APIVersion: v.Get("apiVersion").Str(),
		Kind:       v.Get("kind").Str(),
		Namespace:  metadata.Get("namespace").Str(),
		Name:       metadata.Get("name").Str(),
		Line:       int(v.Line),
		JSON:       json,
		Doubt:      p.doubt,
	}
	if annotations := metadata.Get("annotations").All(); len(annotations) > 0 {
		object.Annotations = make(map[string]string, len(annotations))
		for i := range annotations {
			object.Annotations[annotations[i].Key] = annotations[i].Text
		}
	}
	id := identity{Group(object.APIVersion), object.Kind, Namespace(object), object.Name}
	if earlier, twice := p.seen[id]; twice {
		p.add(v.Warning("remove or rename one", "%s is also on line %d, and only this later one counts", describe(v), p.objects[earlier].Line))
		p.objects[earlier].JSON = nil
		object.Doubt = "is stated twice"
	}
	p.seen[id] = len(p.objects)
	p.objects = append(p.objects, object)
}

func (p *parser) checkIdentity(v *document.Value) {
	p.checkName("apiVersion", v.Get("apiVersion"))
	p.checkName("kind", v.Get("kind"))
	if version := v.Get("apiVersion").Str(); strings.Count(version, "/") > 1 || strings.HasSuffix(version, "/") {
		p.add(v.Get("apiVersion").Fault(`write it like "v1" or "apps/v1"`, "apiVersion is not a group and a version"))
	}
	metadata := v.Get("metadata")
	if !metadata.Unset() && metadata.Kind != document.Map {
		p.add(metadata.Fault(`write "name: ..." indented below it, with a space after the colon`, "metadata is %s, not a map", metadata.Kind))
		return
	}
	if name := metadata.Get("name"); name.Unset() {
		p.add(v.Fault(nameHint(v), "the %.80s has no metadata.name", v.Get("kind").Str()))
	} else {
		p.checkName("metadata.name", name)
	}
	if namespace := metadata.Get("namespace"); !namespace.Unset() && (namespace.Kind != document.String || namespace.Text != "") {
		p.checkName("metadata.namespace", namespace)
	}
}

func nameHint(v *document.Value) string {
	metadata := v.Get("metadata")
	switch {
	case metadata.Get("generateName") != nil:
		return "give it a fixed name, since one from generateName can't be found again"
	case misspelt(v, "metadata") != "":
		return "write metadata in place of " + misspelt(v, "metadata")
	case misspelt(metadata, "name") != "":
		return "write name in place of " + misspelt(metadata, "name")
	case v.Get("name") != nil:
		return "indent name with spaces, below metadata"
	}
	return "add a name below metadata"
}

// misspelt returns, quoted, the key of a map that is a misspelling of the wanted one.
func misspelt(v *document.Value, wanted string) string {
	if !v.Is(document.Map) || v.Get(wanted) != nil {
		return ""
	}
	for i := range v.Children {
		if key := v.Children[i].Key; spelling.Nearest(key, []string{wanted}) != "" {
			return strconv.QuoteToASCII(key)
		}
	}
	return ""
}

func (p *parser) checkName(field string, v *document.Value) {
	switch {
	case v.Unset():
	case v.Kind != document.String:
		p.add(notString(field, v))
	case v.Text == "":
		p.add(v.Fault("give it a value", "%s is empty", field))
	default:
		p.checkRendered(field, v, v.Text)
	}
}

// checkRendered refuses a template in a field where it can't be meant.
func (p *parser) checkRendered(field string, v *document.Value, text string) bool {
	if !strings.ContainsAny(text, "{@(") {
		return true
	}
	offset, cause, hint := document.Template(text)
	if offset >= 0 {
		if strings.HasPrefix(text[offset:], "{{") {
			hint = "render the file first, or write the value itself"
		}
		p.add(v.Fault(hint, "%s holds %s", field, cause))
	}
	return offset < 0
}

func notString(field string, v *document.Value) snapshot.Fault {
	hint := "put it in quotes"
	if v.Kind == document.Map || v.Kind == document.List {
		hint = "check its indentation, or put it in quotes"
	}
	return v.Fault(hint, "%s is %s, not a string", field, v.Kind)
}

func (p *parser) checkStrings(metadata *document.Value, field, noun string) {
	v := metadata.Get(field)
	if v.Unset() {
		return
	}
	if v.Kind != document.Map {
		p.add(v.Fault(`write each as "key: value", with no dash`, "metadata.%s is %s, not a map", field, v.Kind))
		return
	}
	for i := range v.Children {
		if entry := &v.Children[i]; entry.Kind != document.String && entry.Kind != document.Null {
			p.add(notString(fmt.Sprintf("%s %.80q", noun, entry.Key), &entry.Value))
		}
	}
}
