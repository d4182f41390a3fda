package files

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
)

// forgetControlAfter is how long a control file is missed once all that it kept back has gone too.
const forgetControlAfter = 24 * time.Hour

// maxVanished bounds how many files that have gone a control file still lists, beside other control files.
const maxVanished = 256

// controls has, by path, what a directory's kustomizations and its keelson.yaml keep back.
// One that vanishes or is emptied stays listed, as it may only be on its way.
type controls map[string]api.Control

// next gives the controls after a snapshot. It is a pure function.
func (c controls) next(s *snapshot.Snapshot, now time.Time) controls {
	old, next := c, controls{}
	for name, paths := range s.KeptBack {
		// A file that has gone may return while the control file is missing in its turn.
		all := slices.Clone(paths)
		for _, p := range old[name].KeptBack {
			if !lists(s, p) && (old[p].Path != "" || len(all) < len(paths)+maxVanished) {
				all = append(all, p)
			}
		}
		slices.Sort(all)
		next[name] = api.Control{Path: name, KeptBack: slices.Compact(all)}
	}
	for name, control := range old {
		if _, present := s.KeptBack[name]; present {
			continue
		}
		if control.Missing.IsZero() {
			control.Missing = metav1.NewTime(now.Truncate(time.Second))
		}
		inUse := slices.ContainsFunc(control.KeptBack, func(p string) bool { return lists(s, p) })
		if inUse || now.Sub(control.Missing.Time) < forgetControlAfter {
			next[name] = control
		}
	}
	return next
}

func lists(s *snapshot.Snapshot, name string) bool {
	_, found := slices.BinarySearchFunc(s.Files, name, func(f *snapshot.File, name string) int { return strings.Compare(f.Path, name) })
	return found
}

// missingFor names the control file that kept a file back, and that is missing now.
func (c controls) missingFor(name string) (missing string) {
	for _, control := range c {
		if !control.Missing.IsZero() && slices.Contains(control.KeptBack, name) && (missing == "" || control.Path < missing) {
			missing = control.Path
		}
	}
	return missing
}

// missingAbove names a missing control file in a folder above a file, which might have kept a new file back too.
func (c controls) missingAbove(name string) (missing string) {
	for _, control := range c {
		folder := path.Dir(control.Path)
		above := control.Path != name && (folder == "." || strings.HasPrefix(name, folder+"/"))
		if above && !control.Missing.IsZero() && (missing == "" || control.Path < missing) {
			missing = control.Path
		}
	}
	return missing
}

// release takes a file that has been applied, and so had a yes, off the missing controls' lists.
func (c controls) release(name string) (changed bool) {
	for key, control := range c {
		if control.Missing.IsZero() || !slices.Contains(control.KeptBack, name) {
			continue
		}
		control.KeptBack = slices.DeleteFunc(slices.Clone(control.KeptBack), func(p string) bool { return p == name })
		c[key], changed = control, true
		if len(control.KeptBack) == 0 {
			delete(c, key)
		}
	}
	return changed
}

func (c controls) sorted() []api.Control {
	return slices.SortedFunc(maps.Values(c), func(a, b api.Control) int { return cmp.Compare(a.Path, b.Path) })
}

// missingControl names the control file without which a file is not to be applied. The lock must be held.
func missingControl(c *Catalog, src *source, name string) string {
	full := src.Name + ":" + name
	f, record := c.files[full], c.records[full]
	switch {
	case !f.isParsed(), record != nil && record.Status.Checksum == f.Checksum:
		return ""
	case record == nil || record.Status.Checksum == "":
		return cmp.Or(src.controls.missingFor(name), src.controls.missingAbove(name))
	}
	return src.controls.missingFor(name)
}

// inputsWithheld reports whether a kustomization has gone and left inputs that wait for it. The lock must be held.
func inputsWithheld(c *Catalog, src *source, name string) bool {
	return slices.ContainsFunc(src.controls[name].KeptBack, func(input string) bool { return missingControl(c, src, input) != "" })
}

// isWithheld reports whether the file waits for a control file, and has no yes from approve.
// A standing yes is one to delete, and none to apply what was kept back.
func isWithheld(f *facts) bool {
	return f.source.missingControl != "" && slices.ContainsFunc(f.objects.wanted, func(item object.Item) bool {
		return !object.Covers(f.approvals, item.ID(), "", withheldReason(f))
	})
}

func withheldReason(f *facts) string {
	return f.source.missingControl + " is missing or empty, and without it " + f.path +
		" would be applied as it is written; put that file back"
}

// withhold holds each of the file's objects.
func (p *plan) withhold(f *facts) {
	why := &object.HeldError{Why: withheldReason(f)}
	for _, item := range f.objects.wanted {
		p.result.Add(object.Outcome{Ref: item.Ref, Where: item.Where}.With(why))
	}
}
