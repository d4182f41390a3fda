package fleet

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/git"
	"keelson.io/keelson/sync/preview"
)

// Action is the kind of a Change.
type Action string

// The actions on an object, and then those on a file or a whole source.
const (
	Added   Action = "Added"
	Changed Action = "Changed"
	Removed Action = "Removed"
	// Untargeted is a removal that comes only from targeting, and so is held.
	Untargeted Action = "Untargeted"

	// Broken has a new fault, or has changed and can't be read.
	Broken    Action = "Broken"
	Suspended Action = "Suspended"
	Resumed   Action = "Resumed"
	Retried   Action = "Retried"
	// Approved has the pattern of the deletions as its Object.
	Approved Action = "Approved"
	// Encrypted names the encrypted keys of a file that differ, where nothing is decrypted.
	Encrypted Action = "Encrypted"
	// Unrendered is a HelmChart that may have changed, and whose objects can't be compared.
	Unrendered Action = "Unrendered"
	// Listed and Unlisted are about a cluster's entry in keelson.yaml.
	Listed   Action = "Listed"
	Unlisted Action = "Unlisted"
)

// Edit is one difference between two commits, as one cluster sees it.
type Edit struct {
	Action Action `json:"action"`
	Path   string `json:"path,omitempty"`
	// Object is "Kind/namespace/name" or "Kind/name".
	Object string `json:"object,omitempty"`
	// Detail is a unified diff of YAML with secrets masked, or else a fault.
	Detail string `json:"detail,omitempty"`
	// HelmChart is the "namespace/name" of the one whose chart yields the object. Path is then that HelmChart's file.
	HelmChart string `json:"helmChart,omitempty"`
	// Held says why the edit would wait for approval, and Kept why a removed object would not be deleted.
	Held string `json:"held,omitempty"`
	Kept string `json:"kept,omitempty"`
}

// HasDiff reports whether Detail is a unified diff.
func (e Edit) HasDiff() bool { return strings.HasPrefix(e.Detail, "--- before\n") }

// Change is an Edit and the clusters that it reaches.
type Change struct {
	Edit
	// Clusters is sorted. It is empty if there are none to name.
	Clusters []string `json:"clusters,omitempty"`
}

// DiffOptions say how DiffWith checks a commit.
type DiffOptions struct {
	// Offline has the settings for checks and charts. Its Sources and Store are set for each commit.
	Offline preview.Offline
	// NewStore makes a chart store. Without it, there are only the charts that need no static directory or cache.
	NewStore func() *chart.Store
}

// Diff is DiffWith, but fetches no chart.
func Diff(ctx context.Context, source *git.Source, from, to string) ([]Change, error) {
	return DiffWith(ctx, source, from, to, DiffOptions{})
}

// DiffWith gives what changes from one commit to another, both named as for
// git.Source.Load. It covers the cluster that the source's options name or,
// if they name none, each cluster that either commit's keelson.yaml lists.
func DiffWith(ctx context.Context, source *git.Source, from, to string, options DiffOptions) ([]Change, error) {
	if options.Offline.Cache == nil {
		options.Offline.Cache = preview.NewCache(options.Offline.Pool)
		defer options.Offline.Cache.Close()
	}
	before, err := openSide(ctx, source, from, options)
	if err != nil {
		return nil, err
	}
	after, err := openSide(ctx, source, to, options)
	if err != nil {
		return nil, err
	}
	groups, err := groupClusters(ctx, before, after, source.Tree())
	if err != nil {
		return nil, err
	}
	reach, known := map[Edit][]string{}, descriptions{}
	for _, g := range groups {
		edits, err := g.Same.edits(ctx, before, after, known)
		if err != nil {
			return nil, err
		}
		for _, edit := range edits {
			reach[edit] = append(reach[edit], g.Clusters...)
		}
	}
	changes := make([]Change, 0, len(reach))
	for edit, names := range reach {
		slices.Sort(names)
		changes = append(changes, Change{edit, slices.Compact(names)})
	}
	slices.SortFunc(changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.HelmChart, b.HelmChart), cmp.Compare(a.Object, b.Object),
			slices.Compare(a.Clusters, b.Clusters), cmp.Compare(a.Action, b.Action), cmp.Compare(a.Detail, b.Detail))
	})
	return changes, nil
}
