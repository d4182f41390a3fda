package fleet

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"reflect"
	"slices"

	"github.com/aymanbagabas/go-udiff"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/source/snapshot"
)

const masked = redact.Hidden

// identity is the same for an object whichever file or API version holds it.
type identity struct{ group, kind, namespace, name string }

type placed struct {
	file *snapshot.File
	json []byte
}

func place(s *snapshot.Snapshot) (map[identity]placed, []identity) {
	objects := map[identity]placed{}
	var order []identity
	for _, file := range s.Files {
		for _, o := range file.Objects {
			id := identity{path.Dir(o.APIVersion), o.Kind, o.Namespace, o.Name}
			if _, twice := objects[id]; !twice {
				objects[id], order = placed{file, o.JSON}, append(order, id)
			}
		}
	}
	return objects, order
}

func objectEdits(before, after *snapshot.Snapshot) ([]Edit, error) {
	old, oldOrder := place(before)
	next, order := place(after)
	for _, id := range oldOrder {
		if _, stays := next[id]; !stays {
			order = append(order, id)
		}
	}
	files := byPath(after)
	var edits []Edit
	for _, id := range order {
		a, b := old[id], next[id]
		var edit Edit
		switch {
		case bytes.Equal(a.json, b.json):
			continue
		case a.file == nil:
			edit = Edit{Action: Added, Path: b.file.Path}
		case b.file != nil:
			edit = Edit{Action: Changed, Path: b.file.Path}
		default:
			edit = Edit{Action: Removed, Path: a.file.Path}
			if state := files[edit.Path].State; state == snapshot.Untargeted {
				edit.Action = Untargeted
			} else if state == snapshot.Broken || state == snapshot.Skipped || after.Hides(edit.Path) {
				continue // Its objects stay.
			}
		}
		var secrets []string
		for _, file := range []*snapshot.File{a.file, b.file} {
			if file != nil {
				secrets = append(secrets, file.Secrets...)
			}
		}
		m := masker{redact.New(secrets...)}
		edit.Object = path.Join(m.name(id.kind), m.name(id.namespace), m.name(id.name))
		var err error
		edit.Detail, err = m.diff(a.json, b.json, id.group == "." && id.kind == "Secret")
		if err != nil {
			return nil, fmt.Errorf("%s: %w", edit.Path, err)
		}
		edits = append(edits, edit)
	}
	return edits, nil
}

// masker hides every value that holds a decrypted value.
type masker struct{ secrets *redact.Redactor }

func (m masker) name(text string) string {
	if m.secrets.Contains(text) {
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
	return udiff.Unified("before", "after", texts[0], texts[1]), nil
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
	if !all && !m.secrets.Contains(fmt.Sprint(value)) {
		return value
	}
	if was != nil && !reflect.DeepEqual(was, value) {
		return masked + " (changed)"
	}
	return masked
}
