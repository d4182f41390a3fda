package status

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
)

// maxHistoryRevisions bounds the Helm records that are decoded for the history of one release.
const maxHistoryRevisions = 21

// Change is one entry of keelson history.
type Change struct {
	Time time.Time `json:"time"`
	// Name is a file's path, "HelmChart namespace/name" or "source name".
	Name    string `json:"name"`
	Result  string `json:"result,omitempty"`
	Message string `json:"message"`

	// Commit is the one that a git source was at.
	Commit  string `json:"commit,omitempty"`
	Author  string `json:"author,omitempty"`
	Subject string `json:"subject,omitempty"`

	// Revision is the one of a release that was written. The rest is known while Helm keeps its record.
	Revision        int    `json:"revision,omitempty"`
	Chart           string `json:"chart,omitempty"`
	Version         string `json:"version,omitempty"`
	PreviousVersion string `json:"previousVersion,omitempty"`
	// ChangedValues are dotted keys. The values are never shown, as any may be a password.
	ChangedValues []string `json:"changedValues,omitempty"`
}

// History lists what the view's records and their releases' revisions tell of, oldest first.
func (r Reader) History(ctx context.Context, view *api.View) []Change {
	all := []Change{}
	for _, s := range view.Sources {
		all = append(all, changesOf("source "+s.Status.Name, s.Status.History)...)
	}
	severalSources := slices.ContainsFunc(view.Manifests, func(m *api.Manifest) bool {
		return m.Status.Source != view.Manifests[0].Status.Source
	})
	for _, m := range view.Manifests {
		name := m.Status.Path
		if severalSources {
			name = m.Status.Name()
		}
		all = append(all, changesOf(name, m.Status.History)...)
	}
	releases := make([][]Change, len(view.Releases))
	object.Parallel(len(releases), func(i int) { releases[i] = r.releaseHistory(ctx, &view.Releases[i].Status) })
	all = append(all, slices.Concat(releases...)...)
	slices.SortStableFunc(all, func(a, b Change) int { return a.Time.Compare(b.Time) })
	return all
}

func changesOf(name string, events []api.Event) []Change {
	changes := make([]Change, len(events))
	for i, e := range events {
		changes[i] = Change{Time: e.Time.UTC(), Name: name, Message: redacted(e.Message), Revision: e.HelmRevision}
		if e.State != "" { // A source has none.
			changes[i].Result = stateName(e.State)
		}
		if e.Author+e.Subject != "" { // A directory's revision is a digest, which tells nobody anything.
			changes[i].Commit, changes[i].Author, changes[i].Subject = e.Revision, e.Author, e.Subject
		}
	}
	return changes
}

// releaseHistory still gives the record's events if Helm's records can't be read.
func (r Reader) releaseHistory(ctx context.Context, s *api.ReleaseStatus) []Change {
	name := "HelmChart " + s.HelmChart
	changes := changesOf(name, s.History)
	if s.Target.Name == "" {
		return changes
	}
	revisions, err := r.revisionChanges(ctx, s.Target)
	if err != nil {
		why := "its revisions can't be read: " + redacted(err.Error())
		return append(changes, Change{Time: r.Client.Now().UTC().Truncate(time.Second), Name: name, Result: "error", Message: why})
	}
	for _, revision := range revisions {
		revision.Name = name
		changes = addRevision(changes, revision)
	}
	return changes
}

// addRevision completes the last event that wrote the revision. One that a person made has none, and is added.
func addRevision(changes []Change, revision Change) []Change {
	for i, c := range slices.Backward(changes) {
		// An event from before the revision began is of an earlier install.
		if c.Revision == revision.Revision && !c.Time.Before(revision.Time) {
			c.Chart, c.Version, c.PreviousVersion = revision.Chart, revision.Version, revision.PreviousVersion
			c.ChangedValues = revision.ChangedValues
			changes[i] = c
			return changes
		}
	}
	later := slices.IndexFunc(changes, func(c Change) bool { return c.Revision > revision.Revision && !c.Time.Before(revision.Time) })
	if later < 0 {
		later = len(changes)
	}
	return slices.Insert(changes, later, revision)
}

func (r Reader) revisionChanges(ctx context.Context, target release.Target) ([]Change, error) {
	if err := r.Client.Kinds.RefreshIfOlder(ctx, kindsMaxAge); err != nil {
		return nil, err
	}
	store := release.Store{Client: r.Client, Target: target}
	history, err := store.History(ctx)
	if err != nil {
		return nil, err
	}
	var changes []Change
	var previous *release.Summary
	for _, revision := range history[max(len(history)-maxHistoryRevisions, 0):] {
		summary, err := store.Read(ctx, revision.Number)
		var corrupt *release.CorruptError
		switch {
		case errors.As(err, &corrupt), errors.Is(err, release.ErrRaced):
		case err != nil:
			return nil, err
		default:
			changes = append(changes, revisionChange(previous, summary))
		}
		previous = summary
	}
	return changes, nil
}

// revisionChange compares a revision with previous, which may be nil, if that came just before it.
func revisionChange(previous, s *release.Summary) Change {
	revision := s.Revision
	c := Change{
		Time:     cmp.Or(s.Started, revision.Changed).UTC().Truncate(time.Second),
		Result:   string(revision.Status),
		Message:  redacted(s.Description),
		Revision: revision.Number,
		Chart:    s.State.Chart.Name,
		Version:  s.State.Chart.Version,
	}
	switch {
	case revision.Manual:
		c.Message += ", by keelson rollback"
	case revision.Ours():
	case revision.Deployed() || revision.Status == "superseded":
		c.Message += ", by helm"
	default:
		c.Message = "made by helm" // The helm CLI's account of a failure may quote values, unmasked.
	}
	if previous != nil && previous.Revision.Number == revision.Number-1 {
		var before, after map[string]any
		_, _ = json.Unmarshal(previous.Values, &before), json.Unmarshal(s.Values, &after) // A revision may have no values.
		c.PreviousVersion, c.ChangedValues = previous.State.Chart.Version, changedKeys("", before, after)
	}
	return c
}

// changedKeys lists the dotted keys that were added, removed or given another value. A list counts as one value.
func changedKeys(prefix string, before, after map[string]any) (changed []string) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		old, had := before[key]
		next, has := after[key]
		if had == has && reflect.DeepEqual(old, next) {
			continue
		}
		oldTable, _ := old.(map[string]any)
		nextTable, _ := next.(map[string]any)
		below := changedKeys(prefix+key+".", oldTable, nextTable)
		if len(below) == 0 {
			below = []string{prefix + key}
		}
		changed = append(changed, below...)
	}
	return changed
}
