package files

import (
	"fmt"
	"slices"
	"strings"

	"keelson.io/keelson/apply/object"
)

const argoHook = "argocd.argoproj.io/hook"

// syncPhases are the Argo CD hooks that run with every sync, and so do no harm as plain objects.
var syncPhases = []string{"PreSync", "Sync", "PostSync"}

// leftAlone says why an object that a file states is not to be written, or nothing.
func leftAlone(item object.Item) string {
	if mark := object.Unreconciled(item.Annotations, false); mark != "" {
		return "it is marked " + mark
	}
	phases := strings.FieldsFunc(item.Annotations[argoHook], func(r rune) bool { return r == ',' || r == ' ' })
	runsWithSync := slices.ContainsFunc(phases, func(phase string) bool { return slices.Contains(syncPhases, phase) })
	if len(phases) > 0 && (!runsWithSync || slices.Contains(phases, "Skip")) {
		return fmt.Sprintf("it is marked %s=%.80s, and Keelson would run it at once", argoHook, strings.Join(phases, ","))
	}
	return ""
}

// leftAloneWarning words why an object is not written.
func leftAloneWarning(where string, ref object.Ref, why string) string {
	return fmt.Sprintf("%s: %s is not applied, as %s; remove the mark to have it applied", where, ref, why)
}
