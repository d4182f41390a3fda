package object

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	klabels "k8s.io/apimachinery/pkg/labels"

	"keelson.io/keelson/apply/internal/fields"
	"keelson.io/keelson/apply/kube"
)

// IgnoreAnnotation lists, with commas, field paths whose edits are no drift.
const IgnoreAnnotation = "keelson.io/ignore-fields"

// Drift is how a live object departs from the wanted one. It names fields and
// never their values.
type Drift struct {
	Missing  bool
	Fields   []string
	Managers []string
}

// None reports whether the object is as wanted.
func (d Drift) None() bool { return !d.Missing && len(d.Fields) == 0 }

func (d Drift) String() string {
	if d.Missing {
		return "deleted"
	}
	text := strings.Join(d.Fields[:min(len(d.Fields), 5)], ", ")
	if len(d.Fields) > 5 {
		text += " and more"
	}
	if len(d.Managers) == 0 {
		return text + " removed"
	}
	return text + " changed by " + strings.Join(d.Managers, ", ")
}

// Drift reads the object and compares it with the item. It writes nothing.
func (a *Applier) Drift(ctx context.Context, item Item) (Drift, error) {
	w, err := a.prepare(item)
	if err != nil {
		return Drift{}, err
	}
	live, err := a.Client.Get(ctx, w.resource, item.Namespace, item.Name, kube.Whole)
	if err != nil || live == nil {
		return Drift{Missing: err == nil}, err
	}
	// A watch passes over an object that was not yet of interest when it started.
	labels, _ := a.Owner.marks()
	isWatched := klabels.SelectorFromSet(labels).Matches(klabels.Set(live.Labels))
	if item.Role == Owned && OwnerOf(live) == a.Owner && isWatched {
		a.wrote(w.resource, item.Ref, live)
	}
	if w.unreconciled(live.Annotations) != "" {
		return Drift{}, nil
	}
	_, edits, err := w.compare(live)
	var drift Drift
	for _, edit := range edits {
		if isPatchManager(edit.Manager) && item.Role != Patch {
			continue
		}
		drift.Fields = append(drift.Fields, edit.Path)
		if edit.Manager != "" && !slices.Contains(drift.Managers, edit.Manager) {
			drift.Managers = append(drift.Managers, edit.Manager)
		}
	}
	return drift, err
}

// EditTimes gives, for each of the item's fields that another manager has changed, when that manager last wrote.
// Unlike Drift, it counts a field of which a repair has since made us the second owner.
func (a *Applier) EditTimes(ctx context.Context, item Item) (map[string]time.Time, error) {
	w, err := a.prepare(item)
	if err != nil {
		return nil, err
	}
	live, err := a.Client.Get(ctx, w.resource, item.Namespace, item.Name, kube.Whole)
	if err != nil || live == nil {
		return nil, err
	}
	live.ManagedFields = slices.DeleteFunc(live.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == w.manager })
	_, edits, err := w.compare(live)
	times := map[string]time.Time{}
	for _, edit := range edits {
		for _, entry := range live.ManagedFields {
			if entry.Manager == edit.Manager && entry.Time != nil {
				times[edit.Path] = entry.Time.Time
			}
		}
	}
	return times, err
}

func (w *write) ignored() []string {
	return strings.FieldsFunc(w.item.Annotations[IgnoreAnnotation], func(r rune) bool { return r == ',' || r == ' ' || r == '\n' })
}

func (w *write) compare(live *kube.Object, alsoIgnored ...string) (map[string]any, []fields.Edit, error) {
	wanted, err := w.body.tree()
	if err != nil {
		return nil, nil, err
	}
	var actual map[string]any
	if err := live.Into(&actual); err != nil {
		return nil, nil, err
	}
	edits := fields.Compare(wanted, actual, live.ManagedFields, w.manager, append(w.ignored(), alsoIgnored...))
	return wanted, edits, nil
}

// keepOthersFields rewrites the body so that it leaves alone what is not ours to put back.
func (w *write) keepOthersFields(live *kube.Object) error {
	wanted, edits, err := w.compare(live)
	if err != nil {
		return err
	}
	var patched []string
	for _, edit := range edits {
		if isPatchManager(edit.Manager) && w.item.Role != Patch {
			patched = append(patched, edit.Path)
		}
	}
	if len(patched) > 0 {
		wanted, _, err = w.compare(live, patched...)
		if err != nil {
			return err
		}
	}
	return w.body.setTree(wanted)
}

func isPatchManager(name string) bool { return strings.HasPrefix(name, "keelson-patch-") }

// patchedByOthers is true where one file's patch lies on another owner's
// object. The patch wins, or the two would fight.
func patchedByOthers(live *kube.Object, manager string) bool {
	isPatch := func(e metav1.ManagedFieldsEntry) bool { return isPatchManager(e.Manager) }
	return !isPatchManager(manager) && slices.ContainsFunc(live.ManagedFields, isPatch)
}

// Content returns the object without what the server keeps about it, as a
// diff should show it.
func Content(o *kube.Object) (map[string]any, error) {
	var tree map[string]any
	if err := o.Into(&tree); err != nil {
		return nil, err
	}
	delete(tree, "status")
	if meta, ok := tree["metadata"].(map[string]any); ok {
		for _, name := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
			delete(meta, name)
		}
	}
	return tree, nil
}

func sameContent(a, b *kube.Object) bool {
	x, errX := Content(a)
	y, errY := Content(b)
	return errX == nil && errY == nil && reflect.DeepEqual(x, y)
}
