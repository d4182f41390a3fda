package fields

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Edit is a wanted field that someone else has changed or removed.
type Edit struct {
	Path string
	// Manager is empty if the field was removed.
	Manager string
}

// Compare returns the edits that live shows against wanted, sorted by path.
// Fields that are ignored, or rightly another's, are no edits: Compare gives
// them their live values in wanted, so that applying wanted leaves them be.
func Compare(wanted, live map[string]any, entries []metav1.ManagedFieldsEntry, manager string, ignored []string) []Edit {
	c := comparison{manager: manager, ignored: ignored}
	delete(wanted, "status")
	c.object("", wanted, live, parse(entries))
	return c.edits
}

type comparison struct {
	manager string
	ignored []string
	edits   []Edit
}

func (c *comparison) object(path string, wanted, live map[string]any, cs claims) {
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		below := strings.TrimPrefix(path+"."+name, ".")
		if c.value(below, wanted[name], live[name], cs.below("f:"+name)) {
			continue
		}
		if value, ok := live[name]; ok {
			wanted[name] = value
		} else {
			delete(wanted, name)
		}
	}
}

// value returns false if the live value should stand.
func (c *comparison) value(path string, wanted, live any, cs claims) bool {
	// While we own a value, any difference is the server's own spelling of it.
	if slices.ContainsFunc(cs, func(o claim) bool { return o.manager == c.manager && o.subresource == "" && len(o.fields) == 0 }) {
		// A repair that left another's value be has made us its second owner.
		return !slices.ContainsFunc(cs, func(o claim) bool {
			return o.manager != c.manager && !o.implied && (isIgnored(c.ignored, path) || isRightful(path, o))
		})
	}
	if isIgnored(c.ignored, path) {
		return false
	}
	switch w := wanted.(type) {
	case map[string]any:
		l, _ := live.(map[string]any)
		c.object(path, w, l, cs)
		return true
	case []any:
		l, _ := live.([]any)
		if c.list(path, w, l, cs) {
			return true
		}
	default:
		if covers(wanted, live) {
			return true
		}
	}
	edit := Edit{Path: path}
	for _, other := range cs {
		if isRightful(path, other) {
			return false
		}
		if other.manager != c.manager && (edit.Manager == "" || !other.implied) {
			edit.Manager = other.manager
		}
	}
	c.edits = append(c.edits, edit)
	return true
}

// list compares item by item where it can, and returns false if the list
// differs as a whole.
func (c *comparison) list(path string, wanted, live []any, cs claims) bool {
	keys, isSet := cs.listKeys()
	if isSet {
		return !slices.ContainsFunc(wanted, func(w any) bool {
			return !slices.ContainsFunc(live, func(l any) bool { return covers(w, l) })
		})
	}
	if len(keys) == 0 {
		return covers(wanted, live)
	}
	for _, w := range wanted {
		item, _ := w.(map[string]any)
		step, key := keyOf(item, keys)
		at := slices.IndexFunc(live, func(l any) bool { return key != nil && covers(key, l) })
		below := path + "[" + label(item, key) + "]"
		if at >= 0 {
			c.value(below, item, live[at], cs.below(step))
		} else if !isIgnored(c.ignored, below) {
			c.edits = append(c.edits, Edit{Path: below})
		}
	}
	return true
}

// keyOf finds item's key. The item may leave out a key field that has a
// default, of which a port's protocol is the one in wide use.
func keyOf(item map[string]any, keys map[string]map[string]any) (string, map[string]any) {
	for _, step := range slices.Sorted(maps.Keys(keys)) {
		matches := true
		for name, value := range keys[step] {
			given, ok := item[name]
			matches = matches && (ok && covers(given, value) || !ok && (name != "protocol" || value == "TCP"))
		}
		if matches {
			return step, keys[step]
		}
	}
	return "", nil
}

func label(item, key map[string]any) string {
	if name, ok := item["name"].(string); ok {
		return name
	}
	if names := slices.Sorted(maps.Keys(key)); len(names) > 0 {
		return fmt.Sprint(key[names[0]])
	}
	return ""
}

// covers reports whether live says all that wanted says. A zero value says nothing.
func covers(wanted, live any) bool {
	switch w := wanted.(type) {
	case nil:
		return true
	case map[string]any:
		l, _ := live.(map[string]any)
		for name, value := range w {
			if !covers(value, l[name]) {
				return false
			}
		}
		return true
	case []any:
		l, _ := live.([]any)
		return len(w) == 0 || slices.EqualFunc(w, l, covers)
	}
	if live == nil {
		return wanted == "" || wanted == false || fmt.Sprint(wanted) == "0"
	}
	a, b := fmt.Sprint(wanted), fmt.Sprint(live)
	return a == b || sameAmount(a, b)
}

var plainAmount = regexp.MustCompile(`^[0-9.]{1,20}(e\+[0-9]{2}|[a-zA-Z]{0,2})$`)

func sameAmount(a, b string) bool {
	if !plainAmount.MatchString(a) || !plainAmount.MatchString(b) {
		return false
	}
	x, errX := resource.ParseQuantity(a)
	y, errY := resource.ParseQuantity(b)
	// The server writes amounts canonically, so "1.10" is no spelling of "1.1".
	return errX == nil && errY == nil && x.Cmp(y) == 0 && (y.String() == b || strings.Contains(b, "e+"))
}

func isRightful(path string, by claim) bool {
	scaled := by.subresource == "scale" && !strings.HasPrefix(by.manager, "kubectl")
	return scaled || strings.HasSuffix(path, ".caBundle") || by.manager == "clusterrole-aggregation-controller"
}

var itemLabel = regexp.MustCompile(`\[[^\]]*\]`)

func isIgnored(ignored []string, path string) bool {
	return len(ignored) > 0 && (slices.Contains(ignored, path) || slices.Contains(ignored, itemLabel.ReplaceAllString(path, "")))
}
