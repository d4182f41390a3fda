package release

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/undo"
)

// Chart names a chart.
type Chart struct {
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
	Digest  string `json:"digest,omitempty"`
}

// State is what a revision holds.
type State struct {
	Chart   Chart   `json:"chart"`
	Objects []Entry `json:"objects,omitempty"`
	// Leftovers are no longer wanted but not yet deleted.
	Leftovers []object.Ref `json:"leftovers,omitempty"`
	// Missing are the APIs that the chart asked about and didn't find.
	Missing []string `json:"missingAPIs,omitempty"`
	// Held are the steps that stopped the revision for want of approval.
	Held []Obstacle `json:"held,omitempty"`
	// CRDs digests the chart's crds/ folders.
	CRDs string `json:"crds,omitempty"`
	// CRDShapes digests the versions and fields of each CRD there.
	CRDShapes []string `json:"crdShapes,omitempty"`
	// Warnings are what rendering and applying had to say.
	Warnings []string `json:"warnings,omitempty"`
	// ReadyCheck is set until the objects of a revision that must become ready have been seen to.
	ReadyCheck *ReadyCheck `json:"readyCheck,omitempty"`
	// RolledBackTo is the revision that a rollback restores.
	RolledBackTo int `json:"rolledBackTo,omitempty"`
}

// Rendered is a chart with its values filled in.
type Rendered struct {
	Chart Chart
	// Stored and Hooks are the record's chart and hooks fields.
	Stored, Hooks   json.RawMessage
	Manifest, Notes string
	CRDs            []string
	Missing         []string
	// JSON may hold documents of Manifest as JSON, by the SHA-256 of their text, so that they are not parsed again.
	JSON map[[sha256.Size]byte][]byte
	// LookedUp says that the result depends on what the cluster holds.
	LookedUp bool
	Warnings []string
}

// Options are the parts of a request that are plain data.
type Options struct {
	// Owner is the HelmChart, as "namespace/name"; Writer is this process.
	Owner  string          `json:"owner"`
	Writer string          `json:"writer"`
	Inputs string          `json:"inputs"`
	Values json.RawMessage `json:"values,omitempty"`
	// Timeout is for each hook.
	Timeout         time.Duration `json:"timeout"`
	Method          object.Method `json:"method,omitempty"`
	CreateNamespace bool          `json:"createNamespace,omitempty"`
	TakeOwnership   bool          `json:"takeOwnership,omitempty"`
	SkipHooks       bool          `json:"skipHooks,omitempty"`
	// ReadyCheck, if set, is recorded with an install or an upgrade.
	ReadyCheck *ReadyCheck `json:"readyCheck,omitempty"`
	// ServerSide says that server-side apply was asked for, whatever the release's last method.
	ServerSide bool `json:"serverSide,omitempty"`
	// AwaitDeletion makes an uninstall last until its objects have gone.
	AwaitDeletion bool `json:"awaitDeletion,omitempty"`
	// Secrets are values that no message may show.
	Secrets []string `json:"secrets,omitempty"`
	// Approved holds standing approvals, as patterns of IDs, and those for one step; see object.Approval.
	Approved []string `json:"approved,omitempty"`
	// Undo says where copies of deleted objects are kept.
	Undo undo.Options `json:"undo,omitzero"`
	// Autoscaled are the objects for which a file states an autoscaler.
	Autoscaled []object.Ref `json:"autoscaled,omitempty"`
	// Known is what the caller remembers of revision KnownRevision. Intact
	// are those of its objects that nobody has touched since.
	Known         State   `json:"known"`
	KnownRevision int     `json:"knownRevision,omitempty"`
	Intact        []Entry `json:"intact,omitempty"`
	// Offers may be taken over from other owners.
	Offers []Offer `json:"offers,omitempty"`
	// Wants are not deleted to make way for another object.
	Wants []Want `json:"wants,omitempty"`
	// Spared are not deleted, and stay among the leftovers, as another owner may want them.
	Spared  []object.Ref   `json:"spared,omitempty"`
	Removal object.Removal `json:"removal,omitzero"`
}

// Request is one operation on a release.
type Request struct {
	Store
	Options
	// DryRun runs no hook and keeps no write.
	DryRun bool
	// Render renders the chart for a revision.
	Render func(ctx context.Context, revision int, upgrade bool) (*Rendered, error)
	// Applied, if set, is passed to the applier as its Wrote.
	Applied func(kube.Resource, object.Ref, *kube.Object)
	// Spares is as in object.Applier, for what other owners have to do with an object.
	Spares func(ref object.Ref, data bool) string
	// Spare, if set, is asked just before objects are deleted, in place of Spared.
	Spare func(ctx context.Context, unwanted []object.Ref) (spared []object.Ref)
	// WantedBy, if set, is asked in place of Wants. It is as in object.Applier.
	WantedBy func(object.Ref) object.Owner
	// Ground, if set, caches the preflight checks of the installs on one cluster.
	Ground *PreflightCache
}

// Result is how far an operation got.
type Result struct {
	// Revision is the record as last written, or zero if none was.
	Revision Revision
	State    State
	// Outcomes covers every object that was applied or deleted.
	Outcomes []object.Outcome
	// Hooks lists, in a dry run, the hooks that would run.
	Hooks []string
	// OldValues, in a dry run, are those of the last good revision.
	OldValues json.RawMessage
	// Past has, in a dry run of Deploy, the earlier revisions that it read.
	Past []*Summary `json:"-"`
}

func (r *Request) owner() object.Owner { return object.Owner{Release: r.Key()} }

func (r *Request) applier() *object.Applier {
	applier := &object.Applier{Client: r.Client, Owner: r.owner(), Method: r.Method, DryRun: r.DryRun, Wrote: r.Applied,
		Approved: func(ref object.Ref) bool { return ref.MatchesAny(r.Approved) }, Approvals: r.Approved, WantedBy: r.wantedBy}
	applier.Spares = r.spares(func(ref object.Ref) bool {
		return slices.ContainsFunc(r.Known.Objects, func(e Entry) bool { return e.Ref == ref })
	})
	return undo.Store{Client: r.Client, Options: r.Undo}.Attach(applier)
}

// spares adds to r.Spares the objects that the release itself states.
func (r *Request) spares(states func(object.Ref) bool) func(object.Ref, bool) string {
	return func(ref object.Ref, data bool) string {
		switch {
		case states(ref):
			return "which " + r.owner().String() + " states"
		case r.Spares != nil:
			return r.Spares(ref, data)
		}
		return ""
	}
}

// ObjectsError is the objects that stopped an operation.
type ObjectsError struct{ Outcomes []object.Outcome }

func (e *ObjectsError) Error() string {
	const shown = 3
	var lines []string
	for _, o := range e.Outcomes[:min(len(e.Outcomes), shown)] {
		lines = append(lines, o.Problem().Error())
	}
	if more := len(e.Outcomes) - shown; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "; ")
}

// Unwrap gives the first object's error.
func (e *ObjectsError) Unwrap() error { return e.Outcomes[0].Err }

// undone returns an ObjectsError if any outcome is not done, the real
// failures first.
func undone(outcomes []object.Outcome) error {
	var failed, others []object.Outcome
	for _, o := range outcomes {
		if o.Verb == object.Failed {
			failed = append(failed, o)
		} else if !o.Done() {
			others = append(others, o)
		}
	}
	if all := append(failed, others...); len(all) > 0 {
		return &ObjectsError{Outcomes: all}
	}
	return nil
}
