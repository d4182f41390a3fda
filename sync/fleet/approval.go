package fleet

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"keelson.io/keelson/sync/status"
)

var (
	patternSign = regexp.MustCompile(`[*?[\\]`)
	// needsNoQuotes starts with a capital, as a kind does, and has a slash, so YAML takes it for text.
	needsNoQuotes = regexp.MustCompile(`^[A-Z]\w*(/[\w.-]+)+$`)
)

// approval gives the lines of keelson.yaml that approve these holds on this cluster, and
// nothing else: a name that a report gives is never taken for a pattern.
func approval(cluster string, held []status.Hold) string {
	if len(held) == 0 {
		return ""
	}
	var lines strings.Builder
	fmt.Fprintf(&lines, "approve:\n  - clusters: %q\n    objects:\n", cluster)
	for _, h := range held {
		object := h.Object
		if !needsNoQuotes.MatchString(object) {
			object = strconv.Quote(patternSign.ReplaceAllString(object, `\$0`))
		}
		lines.WriteString("      - " + object + "\n")
	}
	return lines.String()
}
