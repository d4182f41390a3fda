package schema

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"keelson.io/keelson/apply/object"
)

// oldestMinor is that of the oldest Kubernetes that Keelson runs on.
const oldestMinor = 25

// prerelease is the Go type of a kind in an alpha or beta API.
type prerelease interface {
	APILifecycleRemoved() (major, minor int)
}

// unservedVersion finds an apiVersion that Kubernetes has removed, or that the kind's CRD lacks. The object's own is not among kinds.
func unservedVersion(kinds Kinds, w *object.Wanted) []Problem {
	problem := Problem{Keys: []string{"apiVersion"}, Value: w.APIVersion}
	if major, minor := removedIn(w); major > 0 {
		problem.Cause = fmt.Sprintf("Kubernetes %d.%d and later don't serve %s as %s", major, minor, w.Kind, w.APIVersion)
		problem.Hint = "use a later version of its API"
		// With no cluster, a chart sees the removed APIs too, and may pick one that it would not on a cluster.
		problem.Unknown, problem.Certain = true, minor <= oldestMinor
		return []Problem{problem}
	}
	var served []string
	for name, k := range kinds {
		if version, found := strings.CutSuffix(name, "/"+w.Kind); found && strings.HasPrefix(version, w.Group+"/") {
			served, problem.Certain = append(served, version), problem.Certain || k.exact
		}
	}
	if len(served) == 0 {
		return nil
	}
	slices.Sort(served)
	problem.Cause, problem.Hint = "the CRD of "+w.Kind+" does not serve "+w.APIVersion, "use "+strings.Join(served, " or ")
	return []Problem{problem}
}

// removedIn gives the first release of Kubernetes without a built-in kind's version, or zero.
func removedIn(w *object.Wanted) (major, minor int) {
	if t := typesOf(w.APIVersion)[w.Kind]; t != nil {
		if kind, ends := reflect.TypeAssert[prerelease](reflect.New(t)); ends {
			return kind.APILifecycleRemoved()
		}
	}
	return 0, 0
}
