package manifest

import (
	"strings"

	"keelson.io/keelson/source/internal/document"
)

// Limits on what a document comes to as JSON, with its aliases expanded. They bound
// the memory of all that follows: the checks, a diff, and the merge of a chart's values.
const (
	// maxObjectBytes is the largest request that the API server takes.
	maxObjectBytes    = 3 << 20
	maxDocumentBytes  = 8 << 20
	maxDocumentValues = 100_000
	// maxChartValues is lower, as values are read again by Helm's parser.
	maxChartValues = 50_000
)

// checkSize adds an object to the earlier ones of its document, and reports whether both are within the limits.
func (p *parser) checkSize(v *document.Value, earlier document.Size) bool {
	const hint = `split the object, or a List into documents with "---"`
	size := v.Size()
	p.documentSize = earlier.Plus(size)
	switch {
	case size.Bytes > maxObjectBytes:
		p.add(v.Fault("split it into several objects", "%s is larger than the API server's limit of %d MB", describe(v), maxObjectBytes>>20))
	case p.documentSize.Values > maxDocumentValues:
		p.add(v.Fault(hint, "%s takes its document past the limit of %d values", describe(v), maxDocumentValues))
	case p.documentSize.Bytes > maxDocumentBytes:
		p.add(v.Fault(hint, "%s takes its document past the limit of %d MB as JSON", describe(v), maxDocumentBytes>>20))
	default:
		return true
	}
	return false
}

// checkChartValues counts values, written or named at that place, towards the chart at hand,
// and reports whether that is still within the limits.
func (p *parser) checkChartValues(values *document.Value, at document.Position) bool {
	const hint = "use fewer aliases, or move bulky data into the chart"
	p.chartValues = p.chartValues.Plus(values.Size())
	switch {
	case p.chartValues.Values > maxChartValues:
		p.add(at.Fault(hint, "the chart is given more than the limit of %d values", maxChartValues))
	case p.chartValues.Bytes > maxObjectBytes:
		p.add(at.Fault(hint, "the chart's values are larger than the limit of %d MB", maxObjectBytes>>20))
	default:
		return true
	}
	return false
}

// checkValuesToFill measures a valuesContent with placeholders before substitution, which expands it.
// Its other faults are found afterwards.
func (p *parser) checkValuesToFill(v *document.Value) bool {
	content := v.Get("spec").Get("valuesContent")
	if p.Substitute == nil || !isHelm(v) || !strings.Contains(content.Str(), "$(") {
		return true
	}
	p.chartValues = document.Size{}
	text, _ := document.Decode([]byte(content.Text))
	for doc := range document.Read(text, false) {
		if !p.checkChartValues(doc.Root, content.Position) {
			return false
		}
	}
	return true
}
