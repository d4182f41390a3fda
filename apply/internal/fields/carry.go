package fields

import (
	"bytes"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Carried is the fields that a replacement took over from the old object.
type Carried struct {
	all fieldpath.Set
	// entries say who had set them.
	entries []metav1.ManagedFieldsEntry
}

// CarryOver copies into wanted the fields of live that the entries' managers set and that wanted doesn't state.
func CarryOver(wanted, live map[string]any, entries []metav1.ManagedFieldsEntry) Carried {
	var c Carried
	for _, e := range entries {
		owned, taken := setOf(e), &fieldpath.Set{}
		// A list's item comes before its fields, so those find the item in wanted.
		for _, path := range pathsOf(owned) {
			if carry(wanted, live, path, owned) || c.all.Has(path) {
				taken.Insert(path)
			}
		}
		if !taken.Empty() {
			c.all = *c.all.Union(taken)
			c.entries = append(c.entries, withSet(e, taken))
		}
	}
	return c
}

// Add notes a field that was carried over, and that nobody is known to have set.
func (c *Carried) Add(names ...string) {
	var path fieldpath.Path
	for _, name := range names {
		path = append(path, fieldpath.PathElement{FieldName: &name})
	}
	c.all = *c.all.Union(fieldpath.NewSet(path))
}

// Empty reports whether nothing was carried over.
func (c *Carried) Empty() bool { return c.all.Empty() }

// HandBack returns the new object's entries with the carried fields their former
// managers' again. Otherwise manager's next write would remove them.
func (c *Carried) HandBack(entries []metav1.ManagedFieldsEntry, manager string) []metav1.ManagedFieldsEntry {
	entries = slices.Clone(entries)
	for i, e := range entries {
		if e.Manager == manager {
			entries[i] = withSet(e, setOf(e).Difference(&c.all))
		}
	}
	return append(entries, c.entries...)
}

// setOf is empty for an entry that can't be read.
func setOf(e metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := &fieldpath.Set{}
	if e.FieldsV1 == nil || set.FromJSON(bytes.NewReader(e.FieldsV1.GetRawBytes())) != nil {
		return &fieldpath.Set{}
	}
	return set
}

func withSet(e metav1.ManagedFieldsEntry, set *fieldpath.Set) metav1.ManagedFieldsEntry {
	data, _ := set.ToJSON() // The set was read from JSON.
	e.FieldsV1 = &metav1.FieldsV1{}
	e.FieldsV1.SetRawBytes(data)
	return e
}

func pathsOf(set *fieldpath.Set) []fieldpath.Path {
	var paths []fieldpath.Path
	set.Iterate(func(path fieldpath.Path) { paths = append(paths, path.Copy()) })
	slices.SortFunc(paths, fieldpath.Path.Compare)
	return paths
}

// carry copies the value at path, and reports whether it did. owned is its manager's set at this depth.
func carry(wanted, live map[string]any, path fieldpath.Path, owned *fieldpath.Set) bool {
	if path[0].FieldName == nil {
		return false
	}
	name, below := *path[0].FieldName, owned.WithPrefix(path[0])
	actual, exists := live[name]
	stated := wanted[name]
	if !exists {
		return false
	}
	if len(path) == 1 {
		// Of a map or a list that has entries in the set, only those are the manager's.
		if stated != nil || !below.Empty() {
			return false
		}
		wanted[name] = actual
		return true
	}
	switch actual := actual.(type) {
	case map[string]any:
		child, _ := stated.(map[string]any)
		if child == nil {
			child = map[string]any{}
		}
		if !carry(child, actual, path[1:], below) {
			return false
		}
		wanted[name] = child
		return true
	case []any:
		list, _ := stated.([]any)
		list, carried := carryItem(list, actual, path[1:], below)
		if carried {
			wanted[name] = list
		}
		return carried
	}
	return false
}

// carryItem is carry for a list whose items have keys.
func carryItem(wanted, live []any, path fieldpath.Path, owned *fieldpath.Set) ([]any, bool) {
	if path[0].Key == nil {
		return wanted, false
	}
	key := map[string]any{}
	for _, field := range *path[0].Key {
		key[field.Name] = field.Value.Unstructured()
	}
	from, to := itemWith(live, *path[0].Key), itemWith(wanted, *path[0].Key)
	switch {
	case from == nil:
		return wanted, false
	case len(path) == 1 && to == nil:
		return append(wanted, key), true
	case len(path) == 1, to == nil:
		return wanted, false
	}
	return wanted, carry(to, from, path[1:], owned.WithPrefix(path[0]))
}

// itemWith finds an item by its key. An item may leave out a key field that has a default.
func itemWith(list []any, key value.FieldList) map[string]any {
	for _, element := range list {
		item, _ := element.(map[string]any)
		differs := func(field value.Field) bool {
			given, stated := item[field.Name]
			if !stated {
				return field.Name != "protocol" || field.Value.Unstructured() != "TCP"
			}
			return !value.Equals(value.NewValueInterface(given), field.Value)
		}
		if !slices.ContainsFunc(key, differs) {
			return item
		}
	}
	return nil
}
