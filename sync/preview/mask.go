package preview

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"keelson.io/keelson/apply/redact"
)

// redactAll redacts messages, and drops those that then repeat.
func redactAll(r *redact.Redactor, messages []string) []string {
	var shown []string
	for _, message := range messages {
		message = r.Message(message)
		if !slices.Contains(shown, message) {
			shown = append(shown, message)
		}
	}
	return shown
}

// scalarText is a string or a number as a template would print it.
func scalarText(value any) (string, bool) {
	switch value := value.(type) {
	case string:
		return value, true
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), true
	case int64, json.Number:
		return fmt.Sprint(value), true
	}
	return "", false
}

// rewrite copies a tree, passing each leaf and the keys that lead to it through
// change. A list's items have the keys of the list.
func rewrite(value any, keys []string, change func(keys []string, leaf any) any) any {
	switch value := value.(type) {
	case map[string]any:
		copied := make(map[string]any, len(value))
		for key, inner := range value {
			copied[key] = rewrite(inner, append(keys, key), change)
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, inner := range value {
			copied[i] = rewrite(inner, keys, change)
		}
		return copied
	}
	return change(keys, value)
}

// eachText visits the strings and numbers of a tree.
func eachText(tree any, visit func(keys []string, text string)) {
	rewrite(tree, nil, func(keys []string, leaf any) any {
		if text, ok := scalarText(leaf); ok && len(keys) > 0 {
			visit(keys, text)
		}
		return nil
	})
}

// dotted is a path as values.Merged.Origins has it.
func dotted(keys []string) string {
	escaped := make([]string, len(keys))
	for i, key := range keys {
		escaped[i] = strings.ReplaceAll(key, ".", `\.`)
	}
	return strings.Join(escaped, ".")
}
