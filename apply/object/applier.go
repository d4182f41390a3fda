package object

import (
	"context"

	"keelson.io/keelson/apply/kube"
)

// Method is how objects are written.
type Method int

// The methods.
const (
	// Force is server-side apply that takes over fields set by others.
	Force Method = iota
	// NoForce is server-side apply that fails on fields set by others.
	NoForce
	// ClientSide creates or patches, as Helm 3 does.
	ClientSide
)

// Applier writes and deletes objects for one owner, during one reconcile.
type Applier struct {
	Client *kube.Client
	Owner  Owner
	Method Method
	// DryRun has the server check and answer every write but keep none.
	DryRun bool
	// Claim says whether Owner may have an object that exists and is not yet
	// marked as its own.
	Claim func(ctx context.Context, w *Wanted, live *kube.Object) error
	// Approved says whether there is a standing yes to whatever the object may lose.
	Approved func(Ref) bool
	// Approvals are each a yes to one step; see Approval.
	Approvals []string
	// Spares, if set, says why an object must not go with an approved Namespace
	// or CRD, as in "which a.yaml states". data is true of one that needs a yes of its own.
	Spares func(ref Ref, data bool) string
	// WantedBy, if set, names another owner that wants a dropped object, or nobody. MakeWay leaves such an object.
	WantedBy func(Ref) Owner
	// RecordedKeep has the objects that a release's recorded manifest tells Helm to keep.
	RecordedKeep map[Ref]bool
	// KeepCopy, if set, is given each object before it is deleted or replaced. The step
	// fails if that fails. discard is called if the object stays after all.
	KeepCopy func(ctx context.Context, ref Ref, live *kube.Object, verb Verb) (discard func(), err error)
	// Wrote, if set, is told of each object as the server returned it, and
	// with nil of each that is deleted.
	Wrote func(r kube.Resource, ref Ref, result *kube.Object)
	// Previous, if set, gives the JSON from which the object was last deployed, or nil.
	Previous func(Ref) []byte
	// Autoscaled, if set, says whether an autoscaler is wanted for the object. It need not exist yet.
	Autoscaled func(Ref) bool

	cascades cascades
}

// Role is what an object is to its owner.
type Role int

// The roles.
const (
	// Owned is marked as the owner's.
	Owned Role = iota
	// Unmarked is written but gets no marks, as Helm has it for hooks and crds/.
	Unmarked
	// Patch is a few fields on an object of someone else's. It is never
	// created, replaced or deleted.
	Patch
)

// Item is one object to apply, with what is known of it.
type Item struct {
	Wanted
	Role Role
	// Labels and Marks (annotations) are added to the object.
	Labels, Marks map[string]string
	// Finalizer, if not empty, is added too.
	Finalizer string
	// New saves a read where the object probably doesn't exist yet.
	New bool
	// Live saves a read where the object was just read, whole.
	Live *kube.Object
	// Repair leaves ignored fields, and those rightly another's, as they are.
	Repair bool
}

func (a *Applier) wrote(r kube.Resource, ref Ref, result *kube.Object) {
	if a.Wrote != nil && !a.DryRun {
		a.Wrote(r, ref, result)
	}
}
