// Package fields reads the API server's record of who set which field. With that it tells a hand
// edit from a default, takes over a former deployer's fields, and merges a manifest into a live object.
package fields

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Fingerprint digests the set of fields that manager owns. Whoever changes or
// removes one of them takes it out of the set, and so changes the digest.
func Fingerprint(entries []metav1.ManagedFieldsEntry, manager string) string {
	sum := sha256.New()
	for _, e := range entries {
		if e.Manager == manager && e.Subresource == "" && e.FieldsV1 != nil {
			sum.Write(e.FieldsV1.GetRawBytes())
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:5])
}

// tree is the FieldsV1 format: "f:name", "k:{key}" and "v:value" lead on, and
// an empty tree owns the whole value.
type tree map[string]tree

// claim is one manager's hold at some depth of an object.
type claim struct {
	manager, subresource string
	fields               tree
	// implied comes from a claim on something above, which may be an empty leftover.
	implied bool
	// applied comes from a server-side apply, and so holds no defaults.
	applied bool
}

type claims []claim

func parse(entries []metav1.ManagedFieldsEntry) claims {
	var all claims
	for _, e := range entries {
		if fields := treeOf(e); len(fields) > 0 {
			all = append(all, claim{manager: e.Manager, subresource: e.Subresource, fields: fields, applied: isApply(e)})
		}
	}
	return all
}

// below returns the claims on one child. A claim on the whole covers it too.
func (cs claims) below(step string) claims {
	var next claims
	for _, c := range cs {
		if child, ok := c.fields[step]; ok || len(c.fields) == 0 {
			next = append(next, claim{c.manager, c.subresource, child, !ok, c.applied})
		}
	}
	return next
}

// listKeys returns the "k:" steps in use, with the key fields that each names.
func (cs claims) listKeys() (keys map[string]map[string]any, isSet bool) {
	keys = map[string]map[string]any{}
	for _, c := range cs {
		for step := range c.fields {
			var key map[string]any
			if text, ok := strings.CutPrefix(step, "k:"); ok && json.Unmarshal([]byte(text), &key) == nil {
				keys[step] = key
			}
			isSet = isSet || strings.HasPrefix(step, "v:")
		}
	}
	return keys, isSet
}

// OwnsAlone reports whether manager, and no other, has set the field at path.
func OwnsAlone(entries []metav1.ManagedFieldsEntry, manager string, path ...string) bool {
	cs := parse(entries)
	for _, name := range path {
		cs = cs.below("f:" + name)
	}
	cs = slices.DeleteFunc(cs, func(c claim) bool { return c.implied })
	return len(cs) > 0 && !slices.ContainsFunc(cs, func(c claim) bool { return c.manager != manager })
}

func isApply(e metav1.ManagedFieldsEntry) bool {
	return e.Operation == metav1.ManagedFieldsOperationApply
}

// naming returns the claims that name one child, without those on the whole.
func (cs claims) naming(step string) claims {
	return slices.DeleteFunc(cs.below(step), func(c claim) bool { return c.implied })
}

// isGranular reports whether any claim is on a part of the value.
func (cs claims) isGranular() bool {
	return slices.ContainsFunc(cs, func(c claim) bool { return len(c.fields) > 1 || !c.fields.holdsItself() })
}

// itself is the step for a value's own existence, beside its parts.
const itself = "."

func (t tree) holdsItself() bool {
	_, named := t[itself]
	return named || len(t) == 0
}

// treeOf is empty for an entry that can't be read.
func treeOf(e metav1.ManagedFieldsEntry) tree {
	var t tree
	if e.FieldsV1 == nil || json.Unmarshal(e.FieldsV1.GetRawBytes(), &t) != nil || t == nil {
		return tree{}
	}
	return t
}

func withTree(e metav1.ManagedFieldsEntry, t tree) metav1.ManagedFieldsEntry {
	data, _ := json.Marshal(t) // A tree is only maps and strings.
	e.FieldsV1 = &metav1.FieldsV1{}
	e.FieldsV1.SetRawBytes(data)
	return e
}

func (t tree) has(steps ...string) bool {
	for _, step := range steps {
		t = t[step]
	}
	return t != nil
}

// add takes in the fields of other.
func (t tree) add(other tree) {
	for step, theirs := range other {
		ours, shared := t[step]
		if !shared {
			t[step] = theirs
			continue
		}
		if (len(ours) == 0) != (len(theirs) == 0) {
			ours[itself] = tree{}
		}
		ours.add(theirs)
	}
}

// shares reports whether the two trees hold one same value.
func (t tree) shares(other tree) bool {
	for step, ours := range t {
		theirs, shared := other[step]
		if shared && step != itself && (len(ours)+len(theirs) == 0 || ours.shares(theirs)) {
			return true
		}
	}
	return false
}

// remove takes out the steps whose path matches, and the branches that are then empty.
func (t tree) remove(path []string, matches func(path []string) bool) {
	for step, below := range t {
		at := append(path, step)
		hadParts := len(below) > 0
		below.remove(at, matches)
		if matches(at) || hadParts && len(below) == 0 {
			delete(t, step)
		}
	}
}
