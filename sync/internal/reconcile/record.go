package reconcile

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/records"
)

// Record is the record of one file or HelmChart during one reconcile. In a dry
// run its methods write nothing.
type Record[S any] struct {
	Deps    *Deps
	Table   *records.Table[S]
	Name    string
	Subject Subject
	// ReportOf finds the report within a status.
	ReportOf func(*S) *api.Report
	// Stored is the record as last read or written, or nil if there is none.
	Stored *api.Record[S]
	// FirstSpec is the spec that the record is created with.
	FirstSpec api.Spec

	// gathered is the spec that the plan saw. It is set at the first write, which may bring a newer one.
	gathered *api.Spec
}

// Save writes a status before the end of the reconcile: an intent, or progress.
func (r *Record[S]) Save(ctx context.Context, status S) error {
	return r.write(ctx, records.Write[S]{Status: status})
}

// SaveIfUnchanged is Save, but fails if the record has changed since it was read.
func (r *Record[S]) SaveIfUnchanged(ctx context.Context, status S) error {
	return r.write(ctx, records.Write[S]{Status: status, Exclusive: true})
}

func (r *Record[S]) write(ctx context.Context, w records.Write[S]) error {
	if r.Deps.Mode == DryRun {
		return nil
	}
	r.gathered = new(r.gatheredSpec())
	w.Name, w.Old, w.FirstSpec = r.Name, r.Stored, r.FirstSpec
	r.ReportOf(&w.Status).Writer = string(r.Deps.Self)
	saved, err := r.Table.Save(ctx, w)
	if err == nil {
		r.Stored = saved
	}
	return err
}

func (r *Record[S]) gatheredSpec() api.Spec {
	switch {
	case r.gathered != nil:
		return *r.gathered
	case r.Stored != nil:
		return r.Stored.Spec
	}
	return api.Spec{}
}

// Delete removes the record, if there is one.
func (r *Record[S]) Delete(ctx context.Context) error {
	if r.Stored == nil || r.Deps.Mode == DryRun {
		return nil
	}
	if err := r.Table.Delete(ctx, r.Stored); err != nil {
		return err
	}
	r.Stored = nil
	return nil
}

// Ending is the outcome of a reconcile, ready to be saved.
type Ending[S any] struct {
	// Status holds the new report, as Report worded it.
	Status S
	// Before is the report that the reconcile found.
	Before api.Report
	Result *Result
	// Revision and HelmRevision go into the history, and so does Commit if it is that revision.
	Revision     string
	HelmRevision int
	Commit       Commit
	// EventObject gets the events. If it is nil, the record does.
	EventObject *corev1.ObjectReference
	// Saved, if set, is called with the report that the record holds, whether it was written or not.
	Saved func(ctx context.Context, report *api.Report) error
}

// Finish saves the status if it is news, and then says so in the log and an event.
func (r *Record[S]) Finish(ctx context.Context, e Ending[S]) error {
	if r.Deps.Mode == DryRun {
		return nil
	}
	saved := func(report *api.Report) error {
		if e.Saved == nil {
			return nil
		}
		return e.Saved(ctx, report)
	}
	report := r.ReportOf(&e.Status)
	changes := e.Result.Changes()
	var approvals []string
	if r.Stored != nil {
		approvals = remainingApprovals(e.Result, e.Before, *report, r.gatheredSpec().Approved, r.Stored.Spec.Approved)
		if changes == "" && approvals == nil && r.holds(e.Status) {
			return saved(r.ReportOf(&r.Stored.Status))
		}
	}
	if !r.Deps.Mode.FollowsHealth() {
		r.Deps.Reporter.markWritten(r.Subject)
	}
	line := headline(e.Before, *report, changes)
	if line != "" {
		event := api.Event{Time: metav1.NewTime(r.Deps.Client.Now()), Revision: e.Revision, State: report.State, Message: line}
		event.HelmRevision = e.HelmRevision
		report.History = AddEvent(report.History, e.Commit.Describe(event))
	}
	if err := r.write(ctx, records.Write[S]{Status: e.Status, Approved: approvals}); err != nil {
		return err
	}
	err := saved(report)
	about := corev1.ObjectReference{APIVersion: r.Stored.APIVersion, Kind: r.Stored.Kind, Name: r.Stored.Name, UID: r.Stored.UID}
	if e.EventObject != nil {
		about = *e.EventObject
	}
	r.Deps.Reporter.announce(ctx, r.Subject, about, e.Before, *report, line)
	return err
}

// holds reports whether the stored record says what status does. A process that
// does not wait for health writes no record only because health has moved on.
func (r *Record[S]) holds(status S) bool {
	stored, report := r.ReportOf(&r.Stored.Status), r.ReportOf(&status)
	report.Writer = stored.Writer
	if !r.Deps.Mode.FollowsHealth() && !r.Deps.Reporter.hasWritten(r.Subject) {
		report.Unready, report.Conditions = stored.Unready, stored.Conditions
	}
	return records.Same(r.Stored.Status, status)
}
