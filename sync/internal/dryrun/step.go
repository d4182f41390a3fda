// Package dryrun holds what dry runs of the two loops found, and what those
// runs would have made of the cluster. Everything in it may hold secrets.
package dryrun

import (
	"fmt"
	"slices"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
)

// Step is what a sync would do about one file or one HelmChart.
type Step struct {
	// Name is the file's, or the HelmChart's as "namespace/name".
	Name string
	// Node is the step's place in the dependency graph. A file is only as ready as its Parts.
	Node     depends.Node
	Parts    []depends.Node
	Outcomes []object.Outcome
	// Unwanted has the objects whose outcomes are those of deleting them.
	Unwanted []object.Ref
	// Drift says, of the outcomes that put an object back, what had happened to it.
	Drift           map[object.Ref]string
	Problems, Notes []string
	// Release is nil for a file.
	Release *Release

	// Secrets were decrypted, or come from valuesSecrets.
	Secrets []string
	// Stated has objects that may hold secrets, whether they change or not.
	Stated []object.Wanted
}

// Uninstall is the action that ends a release.
const Uninstall release.Action = "uninstall"

// Release is what would become of a HelmChart's release.
type Release struct {
	// Where is the HelmChart's "path:line", if it is in a file.
	Where  string
	Target release.Target
	// Action is empty if there would be no new revision.
	Action   release.Action
	Reason   string
	From, To release.Chart
	Hooks    []string
	Held     []api.Hold
	// Refused says that the revision would not be made, or not be finished.
	Refused bool

	OldValues, Values Values
	// Tried are the values of failed revisions, which live objects may still have.
	Tried []Values
	// NeedsNamespace says that the target namespace is missing, and that the
	// release won't make it.
	NeedsNamespace bool
	// Missing are the APIs that the chart asks about and the cluster lacks.
	Missing []string
}

// Values are a revision's values.
type Values struct {
	JSON []byte
	// IsSecret reports whether the value at a dotted path may be from a Secret.
	IsSecret func(path string) bool
}

// Fail notes why the step would not be carried out in full.
func (s *Step) Fail(text string) { s.Problems = append(s.Problems, text) }

// Note adds a remark that is neither a change nor a problem.
func (s *Step) Note(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

// Blocked reports whether some of the step would fail, wait or be held.
func (s *Step) Blocked() bool {
	undone := slices.ContainsFunc(s.Outcomes, func(o object.Outcome) bool { return !o.Done() })
	return undone || len(s.Problems) > 0 || s.Release != nil && len(s.Release.Held) > 0
}

func (s *Step) isHeldRepair(o object.Outcome) bool {
	return o.Verb == object.Held && s.Drift[o.Ref] != ""
}

// stallsDependents is Blocked, but for the repairs that wait for a yes.
func (s *Step) stallsDependents() bool {
	rest := *s
	rest.Outcomes = slices.DeleteFunc(slices.Clone(s.Outcomes), s.isHeldRepair)
	return rest.Blocked()
}

// FailsToWrite reports whether something that is wanted would not be applied. What is only not deleted doesn't count.
func (s *Step) FailsToWrite() bool {
	switch r := s.Release; {
	case r == nil:
	case r.Action == Uninstall:
		return false
	case len(r.Held) > 0:
		return true
	}
	return len(s.Problems) > 0 && (s.Release != nil || len(s.Unwanted) == 0) || slices.ContainsFunc(s.Outcomes, func(o object.Outcome) bool {
		return !o.Done() && !s.isHeldRepair(o) && !slices.Contains(s.Unwanted, o.Ref)
	})
}

// SameAs reports whether two dry runs of one file or chart came to the same
// verbs and as many problems. other may be nil.
func (s *Step) SameAs(other *Step) bool {
	sameVerb := func(a, b object.Outcome) bool { return a.Ref == b.Ref && a.Verb == b.Verb }
	return other != nil && len(s.Problems) == len(other.Problems) && slices.EqualFunc(s.Outcomes, other.Outcomes, sameVerb)
}

// MayHoldSecrets is true of the kinds in which a diff looks for what it must hide.
func MayHoldSecrets(ref object.Ref) bool { return ref.Is(kube.Secrets) || api.IsHelmKind(ref) }
