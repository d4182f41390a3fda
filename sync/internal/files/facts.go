package files

import (
	"time"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/reconcile"
)

// facts is all that a file's plan rests on.
type facts struct {
	// name is "source:path".
	name, path string
	mode       reconcile.Mode
	source     sourceFacts
	// file is nil if it has gone, and record if there is none.
	file   *file
	record *api.Manifest
	memory memory
	peers  peerFacts
	// needs is the readiness of what the file depends on.
	needs   depends.Readiness
	objects objectFacts
	// inherited, if not nil, is the history with that of the file which this one was moved from.
	inherited []api.Event
	approvals []string
	// serial is the file's in owners.Changes.
	serial int
	// deletions is the catalog's count.
	deletions int64
}

// sourceFacts describes the file's source.
type sourceFacts struct {
	Source
	// configured is false for the source of a record that the settings no longer name.
	configured bool
	// relocated says that the record names this same source by another address.
	relocated bool
	server    string
	// snapshot is nil if the source has never been read.
	snapshot *snapshot.Snapshot
	// warnings are those about this file that only the whole snapshot shows.
	warnings []string
	// suspended says that keelson suspend was given the source, or a folder that has the file.
	suspended bool
	// missingControl is a kustomization or a keelson.yaml that kept the file back, and has vanished or is empty.
	missingControl string
	// inputsWithheld says that the file is such a kustomization.
	inputsWithheld bool
}

// peerFacts describes other Keelson processes.
type peerFacts struct {
	// shared says that several servers take turns.
	shared bool
	// copyBase is the serial of the applied file that this server's copy was edited from.
	copyBase int64
	// writerAlive says that the record's last writer is another process that still runs.
	writerAlive bool
	// writerIsSelf says that this process wrote the record last.
	writerIsSelf bool
}

// objectFacts describes the objects that the file wants or has.
type objectFacts struct {
	wanted   []object.Item
	recorded []api.Entry
	// refused has the wanted objects that can't be written as things stand.
	refused map[object.Ref]error
	// claims has an entry for each object that another file has to do with.
	claims map[object.Ref]claim
}

// claim is what other owners have to do with one object.
type claim struct {
	// conflict is the file with the better claim, as "path:line".
	conflict string
	// recorded says that another file's record lists the object, so that it exists.
	recorded bool
	// wanted says that another file wants the object; applied, that it has written it.
	wanted, applied bool
	// releaseWants and releaseHas say the same of a release.
	releaseWants, releaseHas bool
}

// spec is what people have written on the record.
func (f *facts) spec() api.Spec {
	if f.record == nil {
		return api.Spec{Suspend: f.source.suspended}
	}
	return f.record.Spec
}

// status is the record's, or that of a file that has none yet.
func (f *facts) status() api.ManifestStatus {
	status := api.ManifestStatus{Source: f.source.Name, Path: f.path, Location: f.source.Location}
	if f.record != nil {
		status = f.record.Status
	}
	if f.inherited != nil {
		status.History = f.inherited
	}
	return status
}

func (f *facts) retryTokens() reconcile.RetryTokens {
	if f.file == nil {
		return reconcile.NewRetryTokens(f.spec().Retry)
	}
	return reconcile.NewRetryTokens(f.spec().Retry, f.file.Retry)
}

// retryRequested reports whether someone has asked for a retry that has not been made yet.
func (f *facts) retryRequested() bool {
	return f.record != nil && f.retryTokens().NewSince(f.record.Status.Report)
}

// sinceChange is how long ago the file last changed or went.
func (f *facts) sinceChange(now time.Time) time.Duration { return now.Sub(f.memory.changedAt) }
