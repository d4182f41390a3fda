package object

import "strings"

// The marks by which Flux and Argo CD are told to leave an object alone.
const (
	fluxReconcile     = fluxPrefix + "reconcile"
	fluxApply         = fluxPrefix + "ssa"
	argoSkipReconcile = "argocd.argoproj.io/skip-reconcile"
)

// Unreconciled returns the mark, as "key=value", by which Flux or Argo CD would not
// write an object, if it has one. Some marks count only for an object that exists.
func Unreconciled(annotations map[string]string, exists bool) string {
	has := func(key, value string) bool { return strings.EqualFold(strings.TrimSpace(annotations[key]), value) }
	switch {
	case has(fluxReconcile, "disabled"):
		return fluxReconcile + "=disabled"
	case has(fluxApply, "Ignore"):
		return fluxApply + "=Ignore"
	case exists && has(fluxApply, "IfNotPresent"):
		return fluxApply + "=IfNotPresent"
	case exists && has(argoSkipReconcile, "true"):
		return argoSkipReconcile + "=true"
	}
	return ""
}

// unreconciled returns the mark that keeps a file from changing an object that exists.
func (w *write) unreconciled(live map[string]string) string {
	if !w.applier.Owner.IsFile() {
		return ""
	}
	if mark := Unreconciled(w.item.Annotations, true); mark != "" {
		return mark
	}
	// IfNotPresent on the live object came from the file, which can take it back.
	if mark := Unreconciled(live, true); mark != fluxApply+"=IfNotPresent" {
		return mark
	}
	return ""
}
