package values

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/strvals"
)

// Set is one entry of a HelmChart's spec.set.
type Set struct {
	// Key is in the syntax of helm's --set: a.b[0], a\.b.
	Key, Value string
	// IsInt says that the value was written as a number, not as a string.
	IsInt bool
}

// typed reports whether k3s passes the entry by --set rather than --set-string.
func (s Set) typed() bool {
	return s.IsInt || slices.Contains([]string{"true", "false", "null"}, strings.ToLower(s.Value))
}

var commaWithBackslashes = regexp.MustCompile(`\\*,`)

func (s Set) applyTo(values table) error {
	if s.typed() {
		return strvals.ParseInto(s.Key+"="+s.Value, values)
	}
	return SetString(values, s.Key, s.Value)
}

// SetString is helm's --set-string for one key.
func SetString(values map[string]any, key, value string) error {
	escaped := commaWithBackslashes.ReplaceAllStringFunc(value, func(match string) string {
		if backslashes := len(match) - 1; backslashes%2 == 0 {
			return `\` + match
		}
		return match
	})
	return strvals.ParseIntoString(key+"="+escaped, values)
}

// applySet applies the typed entries and then the strings, each in key order.
func applySet(values table, set []Set, touched func(path string)) error {
	sorted := slices.SortedStableFunc(slices.Values(set), func(a, b Set) int { return cmp.Compare(a.Key, b.Key) })
	for _, typed := range []bool{true, false} {
		for _, entry := range sorted {
			if entry.typed() != typed {
				continue
			}
			// Helm's own errors quote the value, so they are not passed on.
			alone := table{}
			if entry.applyTo(alone) != nil {
				return fmt.Errorf(`set %q: helm's --set syntax does not allow this key or value; `+
					`write keys as a.b[0] or a\.b, and put a value that starts with "{" in valuesContent`, entry.Key)
			}
			if entry.applyTo(values) != nil {
				return fmt.Errorf("set %q: part of this key already holds a value of another shape; make it a map or a list in both places", entry.Key)
			}
			eachLeaf("", alone, touched)
		}
	}
	return nil
}
