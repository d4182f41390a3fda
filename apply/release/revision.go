package release

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	helm "helm.sh/helm/v3/pkg/release"

	"keelson.io/keelson/apply/kube"
)

// Our marks on a record are annotations: the helm CLI hands labels down to
// the revisions that it makes, which would then pass for ours.
const (
	inputsMark    = "keelson.io/inputs"
	writerMark    = "keelson.io/writer"
	ownerMark     = "keelson.io/helmchart"
	actionMark    = "keelson.io/action"
	transientMark = "keelson.io/passing-fault"
	unreadyMark   = "keelson.io/not-ready"
	manualMark    = "keelson.io/manual"
)

// Revision is what a record's metadata says, with no need to decode it.
type Revision struct {
	Release kube.Key
	Number  int
	Status  helm.Status
	// Changed is when the record was last written.
	Changed time.Time
	// Version is the record's resourceVersion.
	Version string

	// The rest is empty unless Keelson wrote the record.

	Inputs string
	Writer string
	// Owner is the HelmChart, as "namespace/name".
	Owner  string
	Action Action
	// Passing marks a transient failure: one that was no fault of the chart or its values.
	Passing bool
	// Unready marks a revision that was applied whole, and failed only as its objects were not ready in time.
	Unready bool
	// Manual marks a rollback that a person asked for.
	Manual bool
}

// RevisionOf reads a Secret or a ConfigMap of Helm's.
func RevisionOf(o *kube.Object) (Revision, bool) {
	number, err := strconv.Atoi(o.Labels["version"])
	r := Revision{
		Release: kube.Key{Namespace: o.Namespace, Name: o.Labels["name"]},
		Number:  number, Status: helm.Status(o.Labels["status"]),
		Changed: o.CreationTimestamp.Time, Version: o.ResourceVersion,
		Inputs: o.Annotations[inputsMark], Writer: o.Annotations[writerMark], Owner: o.Annotations[ownerMark],
		Action: Action(o.Annotations[actionMark]), Passing: o.Annotations[transientMark] != "",
		Unready: o.Annotations[unreadyMark] != "", Manual: o.Annotations[manualMark] != "",
	}
	for _, entry := range o.ManagedFields {
		if entry.Time != nil && entry.Time.After(r.Changed) {
			r.Changed = entry.Time.Time
		}
	}
	// A record restored from a backup is as old as its label says.
	label := cmp.Or(o.Labels["modifiedAt"], o.Labels["createdAt"])
	if seconds, err := strconv.ParseInt(label, 10, 64); err == nil && seconds < r.Changed.Unix() {
		r.Changed = time.Unix(seconds, 0)
	}
	return r, err == nil && o.Name == recordName(r.Release.Name, number)
}

// Ours reports whether Keelson wrote the revision.
func (r Revision) Ours() bool { return r.Inputs != "" }

// Deployed reports whether the revision is the one in force.
func (r Revision) Deployed() bool { return r.Status == helm.StatusDeployed }

// Unfinished reports whether its writer had more to do.
func (r Revision) Unfinished() bool {
	return r.Status.IsPending() || r.Status == helm.StatusUninstalling
}

// History is a release's revisions, oldest first.
type History []Revision

// Sort puts the history in order.
func (h History) Sort() {
	slices.SortFunc(h, func(a, b Revision) int { return cmp.Compare(a.Number, b.Number) })
}

// Newest is the zero Revision for an empty history.
func (h History) Newest() Revision {
	if len(h) == 0 {
		return Revision{}
	}
	return h[len(h)-1]
}

// Has reports whether the revision's record is still kept.
func (h History) Has(number int) bool {
	return slices.ContainsFunc(h, func(r Revision) bool { return r.Number == number })
}

// LastGood is the newest revision that is deployed, else the newest that was.
// Those from before an uninstall don't count.
func (h History) LastGood() (Revision, bool) {
	for _, status := range []helm.Status{helm.StatusDeployed, helm.StatusSuperseded} {
		for _, r := range slices.Backward(h) {
			if r.Status == status {
				return r, true
			}
			if r.Status == helm.StatusUninstalled {
				break
			}
		}
	}
	return Revision{}, false
}

// untidy returns the revisions past the newest keep, less the last good one,
// and the kept ones that wrongly still count as deployed.
func (h History) untidy(keep int) (surplus, stale []Revision) {
	good, hasGood := h.LastGood()
	cut := len(h) - keep
	if hasGood && cut > 0 && keep > 1 && good.Number < h[cut].Number {
		cut++
	}
	for i, r := range h {
		switch {
		case hasGood && r.Number == good.Number:
		case i < cut:
			surplus = append(surplus, r)
		case r.Deployed():
			stale = append(stale, r)
		}
	}
	return surplus, stale
}
