package manifest

import (
	"fmt"
	"strings"

	"keelson.io/keelson/source/internal/document"
)

// checkRepeatedKind refuses an item of a list that has swallowed the one before it.
// The reader of documents does the same for a whole document.
func (p *parser) checkRepeatedKind(v *document.Value) {
	if kind := v.Get("kind"); kind.Repeated {
		p.add(kind.Fault(`start each item of a list with "- "`, "kind is given twice, so two objects have run together"))
	}
}

// checkNamespaceKey warns of a namespace that is written where it has no effect.
func (p *parser) checkNamespaceKey(v *document.Value) {
	if hint := strayNamespace(v); hint != "" {
		p.add(v.Warning(hint, "%s has no metadata.namespace, though it seems meant to", describe(v)))
	}
}

// strayNamespace says how to mend a namespace that is misspelt or wrongly indented, if one is.
func strayNamespace(v *document.Value) (hint string) {
	metadata := v.Get("metadata")
	switch slip := misspelt(metadata, "namespace"); {
	case metadata.Get("namespace") != nil:
	case slip != "":
		return "write namespace in place of " + slip
	case v.Get("namespace").Is(document.String):
		return "indent namespace with spaces, below metadata"
	}
	return ""
}

// repeatedIdentity names a field that says which object the document is, and that is given twice.
func repeatedIdentity(v *document.Value) string {
	for _, field := range []string{"apiVersion", "metadata", "metadata.name", "metadata.namespace"} {
		found := v
		for key := range strings.SplitSeq(field, ".") {
			found = found.Get(key)
		}
		if found != nil && found.Repeated {
			return field
		}
	}
	return ""
}

// doubtOf says why a document may not be the object that its author meant, or nothing.
func doubtOf(v *document.Value) string {
	if field := repeatedIdentity(v); field != "" {
		return fmt.Sprintf("gives %s twice", field)
	}
	if strayNamespace(v) != "" {
		return "has a misplaced or misspelt namespace"
	}
	return ""
}
