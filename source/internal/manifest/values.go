package manifest

import (
	"fmt"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/snapshot"
)

// checkValuesContent parses the YAML inside the string, as Helm will.
func (p *parser) checkValuesContent(v *document.Value) {
	if v.Unset() {
		return
	}
	if v.Kind != document.String {
		p.add(v.Fault(`write "valuesContent: |-" above the values, or name the field values`, "spec.valuesContent is %s, not a string", v.Kind))
		return
	}
	text, fault := document.Decode([]byte(v.Text))
	if fault != nil {
		p.addInside(v, *fault)
		return
	}
	for doc := range document.Read(text, false) {
		for _, fault := range doc.Faults {
			p.addInside(v, fault)
		}
		if root := doc.Root; root != nil && root.Kind != document.Map {
			fault := root.Fault(`write them as "key: value", with a space after the colon`, "the values are %s, not a map", root.Kind)
			if offset, cause, hint := document.Template(root.Str()); offset >= 0 {
				fault = root.Fault(hint, "found %s", cause)
			}
			p.addInside(v, fault)
		}
		if !p.checkChartValues(doc.Root, v.Position) || p.stopped() {
			return
		}
	}
}

// addInside moves a fault from its place in valuesContent to its place in the file.
func (p *parser) addInside(v *document.Value, fault snapshot.Fault) {
	switch {
	case fault.Warning && p.warnings >= maxFaults:
		return
	case v.Literal && fault.Line > 0:
		inner := document.Line([]byte(v.Text), fault.Line)
		fault.Line += int(v.Line)
		fault.Column += max(0, len(document.Line(p.text, fault.Line))-len(inner))
		fault.Cause = "spec.valuesContent: " + fault.Cause
	default:
		fault.Cause = fmt.Sprintf("spec.valuesContent, line %d: %s", max(1, fault.Line), fault.Cause)
		fault.Line, fault.Column = int(v.Line), int(v.Column)
	}
	p.add(fault)
}
