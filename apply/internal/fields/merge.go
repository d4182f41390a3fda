package fields

import (
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// Merge lays a manifest over a live object. What the manager set before, and no longer states, goes.
// What others set stays. The strategic merge library can't do this, as it keys ports without their
// protocol and needs the previous manifest.
type Merge struct {
	Manager string
	Entries []metav1.ManagedFieldsEntry
	// Previous is the manifest that the object was last written from, if that is known.
	Previous map[string]any
	// Schema gives the keys of a built-in kind's lists. It is nil for other kinds.
	Schema strategicpatch.LookupPatchMeta
	// NullDeletes has a null remove a field whoever set it, as in Helm 3.
	NullDeletes bool
	// UpdatesYield lets a dropped field go although some program wrote the same value by an update.
	// Fields that kubectl wrote always yield.
	UpdatesYield bool
	// Ignored are the paths of fields that never yield.
	Ignored []string
}

// Merged is the result of a Merge.
type Merged struct {
	Object map[string]any
	// Lost maps the path of each value that was dropped or overwritten to that value.
	Lost map[string]any
	// BeyondApply says that a server-side apply would leave some of them.
	BeyondApply bool
}

// Into merges wanted into live. It changes neither, but the result shares values with both.
func (m Merge) Into(live, wanted map[string]any) Merged {
	run := merging{Merge: m, Merged: Merged{Lost: map[string]any{}}}
	root := place{previous: m.Previous, schema: m.Schema}
	for _, c := range parse(m.Entries) {
		if c.manager != m.Manager || c.subresource != "" {
			root.others = append(root.others, c)
			continue
		}
		// The server moves a Secret's stringData to data, but not the claims on it.
		if text := c.fields["f:stringData"]; len(text) > 0 && m.Schema != nil {
			c.fields.add(tree{"f:data": text})
			run.BeyondApply = true
		}
		root.ours = append(root.ours, c)
	}
	run.Object = run.object(root, live, wanted)
	return run.Merged
}

type merging struct {
	Merge
	Merged
}

// place is all that is known of one value, apart from what it is and should be.
type place struct {
	path         string
	ours, others claims
	previous     any
	schema       strategicpatch.LookupPatchMeta
	// list is what the schema says of the value, if it is a list.
	list strategicpatch.PatchMeta
}

func (p place) field(name string, value any) place {
	previous, _ := p.previous.(map[string]any)
	child := place{path: strings.TrimPrefix(p.path+"."+name, "."), previous: previous[name]}
	child.ours, child.others = p.ours.naming("f:"+name), p.others.naming("f:"+name)
	if p.schema == nil {
		return child
	}
	// A field that the schema lacks is merged like one of a custom resource.
	switch value.(type) {
	case map[string]any:
		child.schema, _, _ = p.schema.LookupPatchMetadataForStruct(name)
	case []any:
		child.schema, child.list, _ = p.schema.LookupPatchMetadataForSlice(name)
	}
	return child
}

func (p place) claims() claims { return slices.Concat(p.ours, p.others) }

// isAtomic is true of a map that the server records, and replaces, only as a whole.
func (p place) isAtomic() bool {
	all := p.claims()
	return len(all) > 0 && !slices.ContainsFunc(all, func(c claim) bool { return len(c.fields) > 0 })
}

func (m *merging) object(p place, live, wanted map[string]any) map[string]any {
	merged := map[string]any{}
	for name, value := range wanted {
		if value != nil {
			merged[name] = m.stated(p.field(name, value), live[name], value)
		}
	}
	for name, value := range live {
		stated, isStated := wanted[name]
		if stated != nil || isStated && m.NullDeletes {
			continue
		}
		field := p.field(name, value)
		if isStated && isFormerAlternative(field, value, live, wanted) {
			m.BeyondApply = true
			continue
		}
		if rest, stays := m.unstated(field, value); stays {
			merged[name] = rest
		}
		if isStated {
			delete(m.Lost, field.path) // A null leaves the choice to the server, as in "nodePort: null".
		}
	}
	if m.Schema != nil {
		m.alignAccount(merged, live, wanted)
		m.alignPolicyTypes(p, merged, live, wanted)
	}
	return merged
}

// isFormerAlternative is true of the settings of a one-of whose type changes, unless somebody else set them.
// A null removes those, where an apply would leave their defaults behind.
func isFormerAlternative(p place, value any, live, wanted map[string]any) bool {
	_, isMap := value.(map[string]any)
	next, isTyped := wanted["type"].(string)
	return isMap && isTyped && live["type"] != next && len(p.others) == 0
}

// alignAccount keeps the server from undoing an edit of a pod's account. The server holds
// that value under two names, and fills either from the other.
func (m *merging) alignAccount(merged, live, wanted map[string]any) {
	const name, oldName = "serviceAccountName", "serviceAccount"
	_, isSet := live[name].(string)
	same := func(field string) bool { return reflect.DeepEqual(merged[field], live[field]) }
	if !isSet || wanted[name] != nil && wanted[name] != "" || same(name) && same(oldName) {
		return
	}
	delete(merged, name)
	if wanted[oldName] == nil {
		delete(merged, oldName)
	}
	m.BeyondApply = true
}

// alignPolicyTypes has the server work out a NetworkPolicy's default types anew when its egress rules come or go.
// Under the old types, new rules would be ignored, and dropped ones would leave all egress denied.
func (m *merging) alignPolicyTypes(p place, merged, live, wanted map[string]any) {
	const name = "policyTypes"
	hasEgress := func(spec map[string]any) bool {
		rules, _ := spec["egress"].([]any)
		return len(rules) > 0
	}
	if merged[name] == nil || wanted[name] != nil || hasEgress(merged) == hasEgress(live) || len(p.others.naming("f:"+name)) > 0 {
		return
	}
	delete(merged, name)
	m.BeyondApply = true
}

// stated merges a value that the manifest states.
func (m *merging) stated(p place, live, wanted any) any {
	switch w := wanted.(type) {
	case map[string]any:
		l, _ := live.(map[string]any)
		if p.isAtomic() {
			l = nil
		}
		return m.object(p, l, w)
	case []any:
		l, _ := live.([]any)
		if keys, merges := p.listKeys(); merges {
			return m.items(p, keys, l, w)
		}
	}
	// A zero value, such as clusterIP: "", leaves the choice to the server.
	if live != nil && !covers(wanted, nil) && !covers(wanted, live) {
		m.Lost[p.path] = live
	}
	return wanted
}

// unstated returns what is left of a live value that the manifest doesn't state.
func (m *merging) unstated(p place, live any) (rest any, stays bool) {
	if len(p.ours) == 0 && p.previous == nil {
		return live, true
	}
	switch l := live.(type) {
	case map[string]any:
		if len(p.others) > 0 && p.claims().isGranular() {
			left := m.object(p, l, nil)
			return left, len(left) > 0 || len(l) == 0
		}
	case []any:
		if keys, merges := p.listKeys(); merges {
			left := m.items(p, keys, l, nil)
			return left, len(left) > 0
		}
	}
	if len(p.ours) == 0 && !covers(p.previous, live) {
		return live, true
	}
	return live, !m.drop(p, live)
}

// drop records that a value of ours goes, unless another manager's claim keeps it.
func (m *merging) drop(p place, live any) bool {
	keeps := func(c claim) bool {
		yields := c.subresource == "" && (isKubectl(c.manager) || m.UpdatesYield && !c.applied)
		return !yields || isRightful(p.path, c) || isIgnored(m.Ignored, p.path)
	}
	if slices.ContainsFunc(p.others, keeps) {
		return false
	}
	m.Lost[p.path] = live
	m.BeyondApply = m.BeyondApply || len(p.others) > 0 || len(p.ours) == 0
	return true
}

// Patch returns the JSON merge patch that turns one object into the other.
func Patch(from, to map[string]any) map[string]any {
	patch := map[string]any{}
	for name := range from {
		if _, stays := to[name]; !stays {
			patch[name] = nil
		}
	}
	for name, value := range to {
		if reflect.DeepEqual(from[name], value) {
			continue
		}
		before, wasMap := from[name].(map[string]any)
		after, isMap := value.(map[string]any)
		patch[name] = value
		if wasMap && isMap {
			patch[name] = Patch(before, after)
		}
	}
	return patch
}
