package fleet

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/aymanbagabas/go-udiff"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/source/snapshot"
)

const masked = redact.Hidden

// masker hides every value that holds a decrypted value, or a stand-in for one.
type masker struct{ secrets *redact.Redactor }

func (m masker) hides(text string) bool {
	return m.secrets.Contains(text) || snapshot.HoldsStandIn(text)
}

func (m masker) name(text string) string {
	if m.hides(text) {
		return masked
	}
	return text
}

// diff gives a unified diff of two objects, of which one may be absent.
func (m masker) diff(before, after []byte, isSecret bool) (string, error) {
	var sides [2]map[string]any
	for i, data := range [][]byte{before, after} {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if err := decoder.Decode(&sides[i]); data != nil && err != nil {
			return "", err
		}
	}
	var texts [2]string
	for i, side := range sides {
		if side == nil {
			continue
		}
		shown := map[string]any{}
		for key, value := range side {
			var was any
			if i == 1 {
				was = sides[0][key]
			}
			shown[key] = m.mask(value, was, isSecret && (key == "data" || key == "stringData"))
		}
		text, err := kube.MarshalYAML(shown)
		if err != nil {
			return "", err
		}
		texts[i] = string(text)
	}
	// A template may have made a key of a secret, and an address may hold a password.
	return m.secrets.Value(udiff.Unified("before", "after", texts[0], texts[1])), nil
}

// mask gives a value with its secrets hidden, marking those that differ from was.
func (m masker) mask(value, was any, all bool) any {
	switch value := value.(type) {
	case map[string]any:
		old, _ := was.(map[string]any)
		shown := make(map[string]any, len(value))
		for key, item := range value {
			// That annotation repeats the whole object, secrets included.
			shown[key] = m.mask(item, old[key], all || key == "kubectl.kubernetes.io/last-applied-configuration")
		}
		return shown
	case []any:
		old, _ := was.([]any)
		old = append(slices.Clip(old), make([]any, len(value))...)
		shown := make([]any, len(value))
		for i, item := range value {
			shown[i] = m.mask(item, old[i], all)
		}
		return shown
	}
	if !all && !m.hides(fmt.Sprint(value)) {
		return value
	}
	if was != nil && !reflect.DeepEqual(was, value) {
		return masked + " (changed)"
	}
	return masked
}
