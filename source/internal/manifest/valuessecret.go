package manifest

import (
	"encoding/base64"
	"slices"
	"strings"

	"keelson.io/keelson/source/internal/document"
)

// secretValues names the value fields of a chart or config that must move to a Secret.
func (p *parser) secretValues(v *document.Value) []string {
	if p.Decrypted == nil || !isHelm(v) {
		return nil
	}
	decrypted := func(field string) bool { return p.holdsDecrypted(v.Get("spec").Get(field)) }
	var fields []string
	// These two go together, since what is left behind would rank below the Secret.
	if decrypted("valuesContent") || decrypted("values") {
		fields = append(fields, "valuesContent", "values")
	}
	if decrypted("set") {
		fields = append(fields, "set")
	}
	return fields
}

func (p *parser) holdsDecrypted(v *document.Value) (found bool) {
	v.Scalars(func(s *document.Value) { found = found || p.Decrypted != nil && p.Decrypted(s.Text) })
	return found
}

// moveValuesToSecret records a Secret with the given fields' values, and then the object,
// which names that Secret in valuesSecrets in place of holding them.
func (p *parser) moveValuesToSecret(v *document.Value, fields []string) {
	kind, original := v.Get("kind").Str(), v.Get("spec")
	name := v.Get("metadata").Get("name").Str() + "-sops-values"
	if kind == ConfigKind {
		name = v.Get("metadata").Get("name").Str() + "-sops-config"
	}
	spec, data := *original, object()
	var below, above []document.Value
	for _, field := range fields {
		spec = spec.Without(field)
		value, key := original.Get(field), field+".yaml"
		var content []byte
		switch {
		case value.Unset(), field == "set" && kind == ConfigKind:
			continue
		case field == "valuesContent":
			content, below = []byte(value.Text), append(below, document.Text(key))
		case field == "values":
			content, below = value.AppendJSON(nil), append(below, document.Text(key))
		default:
			content, above = p.setAsValues(original), append(above, document.Text(key))
		}
		data = data.With(key, document.Text(base64.StdEncoding.EncodeToString(content)))
	}
	entry := func(keys []document.Value) []document.Child {
		if len(keys) == 0 {
			return nil
		}
		return list(object(field("name", document.Text(name)), field("keys", list(keys...)))).Children
	}
	references := slices.Concat(entry(below), original.Get("valuesSecrets").All(), entry(above))
	spec = spec.With("valuesSecrets", document.Value{Kind: document.List, Children: references})

	metadata := secretMetadata(name, v.Get("metadata"))
	secret := object(field("apiVersion", document.Text("v1")),
		field("kind", document.Text("Secret")), field("metadata", metadata), field("data", data))
	secret.Position = v.Position
	sealed := v.With("spec", spec)
	p.record(&secret, p.encode(&secret))
	p.record(&sealed, p.encode(&sealed))
}

// secretMetadata takes over the owner's namespace and its opt-out from pruning,
// since a chart that is kept needs its values kept.
func secretMetadata(name string, owner *document.Value) document.Value {
	metadata := object(field("name", document.Text(name)))
	if namespace := owner.Get("namespace"); namespace != nil {
		metadata = metadata.With("namespace", *namespace)
	}
	for _, marks := range []string{"labels", "annotations"} {
		kept := slices.DeleteFunc(slices.Clone(owner.Get(marks).All()),
			func(c document.Child) bool { return !strings.HasSuffix(c.Key, "/prune") })
		if len(kept) > 0 {
			metadata = metadata.With(marks, object(kept...))
		}
	}
	return metadata
}

func object(fields ...document.Child) document.Value {
	return document.Value{Kind: document.Map, Children: fields}
}

func field(key string, value document.Value) document.Child {
	return document.Child{Key: key, Value: value}
}

func list(items ...document.Value) document.Value {
	out := document.Value{Kind: document.List}
	for _, item := range items {
		out.Children = append(out.Children, document.Child{Value: item})
	}
	return out
}
