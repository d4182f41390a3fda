package release

import "strings"

// splitDocuments splits rendered YAML at each line that starts with "---". The inventory in each
// release holds digests of these documents, so their exact bytes must not change.
// The renderer's splitter is out of reach, as apply/ may not import source/.
func splitDocuments(text string) []string {
	var docs []string
	for doc := range strings.SplitSeq("\n"+text, "\n---") {
		doc = strings.TrimLeft(doc, " \r\n")
		if strings.TrimSpace(doc) != "" {
			docs = append(docs, strings.TrimSuffix(doc, "\n")+"\n")
		}
	}
	return docs
}

func joinDocuments(docs []string) string { return strings.Join(docs, "\n---\n") }
