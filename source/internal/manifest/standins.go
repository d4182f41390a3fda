package manifest

import (
	"slices"
	"strings"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
)

// fitStandIns adapts the stand-ins for encrypted values to the fields that Keelson itself reads.
// A field that takes only certain words is left to its default.
func (p *parser) fitStandIns(v *document.Value) *document.Value {
	metadata := v.Get("metadata")
	if v.Get("kind").Str() == snapshot.EncryptedKind {
		fault := v.Warning("to have it checked, encrypt only its values, as with sops --encrypted-regex '^(data|stringData)$'",
			"the object's kind is encrypted, so it is not checked")
		fault.Advice = true
		p.add(fault)
	}
	if marks := metadata.Get("annotations"); marks.Is(document.Map) {
		kept := withoutStandIns(marks, func(key string) bool { return strings.HasPrefix(key, ourDomain+"/") })
		v = new(v.With("metadata", metadata.With("annotations", kept)))
	}
	if !isHelm(v) || !v.Get("spec").Is(document.Map) {
		return v
	}
	spec := withoutStandIns(v.Get("spec"), func(key string) bool { return key == "timeout" || specFields[key].choices != nil })
	if content := spec.Get("valuesContent"); snapshot.IsStandIn(strings.TrimSpace(content.Str())) {
		values := hiddenValues(strings.TrimSpace(content.Text))
		spec = spec.With("valuesContent", document.Text(string(values.AppendJSON(nil))))
	}
	return new(v.With("spec", spec))
}

func withoutStandIns(fields *document.Value, picks func(key string) bool) document.Value {
	kept := *fields
	kept.Children = slices.DeleteFunc(slices.Clone(fields.Children), func(field document.Child) bool {
		return picks(field.Key) && snapshot.HoldsStandIn(field.Str())
	})
	return kept
}

// hiddenValues stands for values that were encrypted as one text. Its key tells a renderer that some are missing.
func hiddenValues(standIn string) *document.Value {
	return new(object(field(standIn, document.Text(standIn))))
}
