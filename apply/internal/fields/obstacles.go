package fields

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Verdict is what the API server makes of an object. A lower one is better.
type Verdict int

// The verdicts.
const (
	Valid Verdict = iota
	// ValidIfNew has a change that only a replacement can make.
	ValidIfNew
	Invalid
)

// Judge has the server check an object, and returns the paths of the fields that it complains of.
type Judge func(object map[string]any) (verdict Verdict, paths []string, err error)

// maxTrials bounds the questions to the judge for one object.
const maxTrials = 60

// Clear takes out of merged the fields that wanted doesn't state and that make the object invalid, and
// returns their paths. It knows no kind and no message: it sets aside the unstated fields nearest to each
// complaint until there is none, and then puts back each one that does no harm. If that gives no valid
// object, it returns merged as it was.
func Clear(merged, wanted map[string]any, judge Judge) (cleared map[string]any, paths []string, err error) {
	root := newNode("", merged, wanted)
	// The metadata and the status have no alternatives, and much of them is not the manifest's to remove.
	root.children = slices.DeleteFunc(root.children, func(n *node) bool { return n.name == "metadata" || n.name == "status" })
	build := func() map[string]any {
		object := root.build().(map[string]any)
		for _, name := range []string{"metadata", "status"} {
			if value, ok := merged[name]; ok {
				object[name] = value
			}
		}
		return object
	}

	var aside []*node
	verdict, complaints, err := judge(build())
	trials := 1
	for ; err == nil && verdict == Invalid; trials++ {
		var suspects []*node
		for _, path := range complaints {
			suspects = append(suspects, root.suspects(pathStep.FindAllString(path, -1))...)
		}
		if len(suspects) == 0 || trials == maxTrials {
			return merged, nil, nil
		}
		for _, n := range suspects {
			if !n.aside {
				n.aside, aside = true, append(aside, n)
			}
		}
		verdict, complaints, err = judge(build())
	}
	if err != nil {
		return nil, nil, err
	}
	if trials+len(aside) > maxTrials {
		return merged, nil, nil
	}
	harmless := func() (bool, error) {
		with, _, err := judge(build())
		fits := with <= verdict
		verdict = min(with, verdict)
		return fits, err
	}
	spare := maxTrials - trials - len(aside)
	for _, n := range aside {
		left, err := n.putBack(harmless, &spare)
		if err != nil {
			return nil, nil, err
		}
		paths = append(paths, left...)
	}
	return build(), paths, nil
}

// putBack restores as much of a value as does no harm, and returns the paths of the rest.
// Trying a map's entries one by one takes from spare, the trials that are left.
func (n *node) putBack(harmless func() (bool, error), spare *int) (left []string, err error) {
	n.aside = false
	if fits, err := harmless(); fits || err != nil {
		return nil, err
	}
	entries := n.present()
	if _, isMap := n.value.(map[string]any); isMap && len(entries) < *spare {
		for _, entry := range entries {
			entry.aside = true
		}
		*spare--
		fitsEmpty, err := harmless()
		for i := 0; fitsEmpty && err == nil && i < len(entries); i++ {
			var more []string
			*spare--
			more, err = entries[i].putBack(harmless, spare)
			left = append(left, more...)
		}
		if err != nil || len(n.present()) > 0 {
			return left, err
		}
	}
	n.aside = true
	return []string{n.path}, nil
}

// Renew returns merged with the values that a fresh object has at the paths.
// It reports false if wanted states one of them, or fresh lacks it.
func Renew(merged, wanted, fresh map[string]any, paths []string) (renewed map[string]any, ok bool) {
	renewed = merged
	for _, path := range paths {
		list, _, _ := strings.Cut(path, "[") // A complaint about an item renews its whole list.
		names := strings.Split(list, ".")
		stated, _, _ := unstructured.NestedFieldNoCopy(wanted, names...)
		value, _, _ := unstructured.NestedFieldNoCopy(fresh, names...)
		if stated != nil || value == nil || names[0] == "metadata" {
			return nil, false
		}
		renewed = withValue(renewed, names, value)
	}
	return renewed, len(paths) > 0
}

// withValue copies the maps along the path, as a merged object shares them with the live one.
func withValue(object map[string]any, names []string, value any) map[string]any {
	if len(names) > 1 {
		child, _ := object[names[0]].(map[string]any)
		value = withValue(child, names[1:], value)
	}
	copied := map[string]any{}
	maps.Copy(copied, object)
	copied[names[0]] = value
	return copied
}

// pathStep finds the names and indexes in a path such as "spec.ports[1].name".
var pathStep = regexp.MustCompile(`[^.\[\]]+`)

// node is a value of the merged object, which may be set aside.
type node struct {
	name, path    string
	value         any
	children      []*node
	stated, aside bool
}

func newNode(path string, value, wanted any) *node {
	n := &node{path: strings.TrimPrefix(path, "."), value: value, stated: wanted != nil}
	switch v := value.(type) {
	case map[string]any:
		fields, _ := wanted.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(v)) {
			child := newNode(path+"."+name, v[name], fields[name])
			child.name = name
			n.children = append(n.children, child)
		}
	case []any:
		// A merge keeps the wanted items in their order.
		rest, _ := wanted.([]any)
		for i, item := range v {
			var stated any
			if len(rest) > 0 && includes(item, rest[0]) {
				stated, rest = rest[0], rest[1:]
			}
			n.children = append(n.children, newNode(path+"["+strconv.Itoa(i)+"]", item, stated))
		}
	}
	return n
}

// includes reports whether a merged value has all of a wanted one, whatever others have added.
func includes(merged, wanted any) bool {
	switch w := wanted.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := merged.(map[string]any)
		for name, value := range w {
			if !includes(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := merged.([]any)
		for _, item := range items {
			if len(w) > 0 && includes(item, w[0]) {
				w = w[1:]
			}
		}
		return len(w) == 0
	}
	return merged == wanted
}

func (n *node) present() []*node {
	return slices.DeleteFunc(slices.Clone(n.children), func(child *node) bool { return child.aside })
}

func (n *node) build() any {
	switch n.value.(type) {
	case map[string]any:
		fields := map[string]any{}
		for _, child := range n.present() {
			fields[child.name] = child.build()
		}
		return fields
	case []any:
		items := []any{}
		for _, child := range n.present() {
			items = append(items, child.build())
		}
		return items
	}
	return n.value
}

// suspects returns the unstated values nearest to the end of a path.
func (n *node) suspects(steps []string) []*node {
	_, isList := n.value.([]any)
	for i, child := range n.present() {
		if len(steps) == 0 || child.name != steps[0] && (!isList || strconv.Itoa(i) != steps[0]) {
			continue
		}
		if found := child.suspects(steps[1:]); len(found) > 0 {
			return found
		}
	}
	return n.unstated()
}

func (n *node) unstated() []*node {
	if !n.stated {
		return []*node{n}
	}
	var found []*node
	for _, child := range n.present() {
		found = append(found, child.unstated()...)
	}
	return found
}
