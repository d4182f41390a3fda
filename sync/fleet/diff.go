package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"keelson.io/keelson/source/git"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/targets"
	"keelson.io/keelson/source/tree"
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
)

// Edit is one difference between two commits, as one cluster sees it.
type Edit struct {
	Action Action `json:"action"`
	Path   string `json:"path,omitempty"`
	// Object is "Kind/namespace/name" or "Kind/name".
	Object string `json:"object,omitempty"`
	// Detail is a unified diff of YAML with secrets masked, or else a fault.
	Detail string `json:"detail,omitempty"`
}

// Change is an Edit and the clusters that it reaches.
type Change struct {
	Edit
	// Clusters is sorted. It is empty if there are none to name.
	Clusters []string `json:"clusters,omitempty"`
}

// Diff gives what changes from one commit to another, both named as for
// git.Source.Load. It covers the cluster that the source's options name or,
// if they name none, each cluster that either commit's keelson.yaml lists.
func Diff(ctx context.Context, source *git.Source, from, to string) ([]Change, error) {
	var commits [2]*git.Commit
	var policies [2]*targets.Config
	for i, revision := range []string{from, to} {
		var err error
		commits[i], err = source.Load(ctx, revision)
		if err != nil {
			return nil, err
		}
		// A snapshot gives the same fault, where it matters.
		policies[i], err = readSoundPolicy(commits[i])
		if err != nil {
			return nil, err
		}
	}
	reach := map[Edit][]string{}
	for _, names := range alike(policies, source.Tree()) {
		var first []Edit
		for i, name := range names {
			cluster := source.Tree()
			cluster.ClusterName = name
			edits, err := editsFor(ctx, commits, cluster)
			if err != nil {
				return nil, err
			}
			// If two names give the same edits, the name plays no part in them.
			same := i == 1 && slices.Equal(first, edits)
			reached := names[i : i+1]
			first = edits
			if same {
				reached = names[i:]
			}
			for _, edit := range edits {
				reach[edit] = append(reach[edit], reached...)
			}
			if same {
				break
			}
		}
	}
	changes := make([]Change, 0, len(reach))
	for edit, names := range reach {
		slices.Sort(names)
		changes = append(changes, Change{edit, slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })})
	}
	slices.SortFunc(changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Object, b.Object),
			slices.Compare(a.Clusters, b.Clusters), cmp.Compare(a.Action, b.Action), cmp.Compare(a.Detail, b.Detail))
	})
	return changes, nil
}

// alike groups the clusters that both policies treat the same but for the name.
func alike(policies [2]*targets.Config, own tree.Options) [][]string {
	listed := map[string]bool{}
	for _, policy := range policies {
		for _, cluster := range cmp.Or(policy, &targets.Config{}).Clusters {
			listed[cluster.Name] = true
		}
	}
	if own.ClusterName != "" || len(own.ClusterLabels) > 0 || len(listed) == 0 {
		return [][]string{{own.ClusterName}}
	}
	groups := map[[2]string][]string{}
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		var key [2]string
		for i, policy := range policies {
			view, _ := policy.For(name, nil)
			key[i] = view.Profile()
		}
		groups[key] = append(groups[key], name)
	}
	return slices.Collect(maps.Values(groups))
}

func editsFor(ctx context.Context, commits [2]*git.Commit, cluster tree.Options) ([]Edit, error) {
	var snapshots [2]*snapshot.Snapshot
	for i, commit := range commits {
		var err error
		snapshots[i], err = commit.Snapshot(ctx, cluster)
		if err != nil {
			return nil, fmt.Errorf("commit %.12s: %w", commit.Hash, err)
		}
	}
	edits, err := objectEdits(snapshots[0], snapshots[1])
	return append(edits, fileEdits(snapshots[0], snapshots[1])...), err
}

func byPath(s *snapshot.Snapshot) map[string]snapshot.File {
	files := make(map[string]snapshot.File, len(s.Files))
	for _, file := range s.Files {
		files[file.Path] = *file
	}
	return files
}

// fileEdits gives the changes other than to objects.
func fileEdits(before, after *snapshot.Snapshot) []Edit {
	var edits []Edit
	old := byPath(before)
	for _, file := range after.Files {
		was := old[file.Path]
		if file.State == snapshot.Broken && (was.Checksum != file.Checksum || !slices.Equal(was.Faults, file.Faults)) {
			edit := Edit{Action: Broken, Path: file.Path}
			if at := slices.IndexFunc(file.Faults, func(f snapshot.Fault) bool { return !f.Warning }); at >= 0 {
				edit.Detail = file.Faults[at].Error()
			}
			edits = append(edits, edit)
		}
		switch {
		case file.State == snapshot.Untargeted:
		case file.Suspended && !was.Suspended:
			edits = append(edits, Edit{Action: Suspended, Path: file.Path})
		case !file.Suspended && was.Suspended:
			edits = append(edits, Edit{Action: Resumed, Path: file.Path})
		case file.Retry != was.Retry && file.Retry != "":
			edits = append(edits, Edit{Action: Retried, Path: file.Path})
		}
	}
	now := byPath(after)
	for _, file := range before.Files {
		// A file that can't be read, as with no age key, has no objects in which the change would show.
		if file.State != snapshot.Broken || after.Hides(file.Path) {
			continue
		}
		switch now[file.Path].State {
		case "":
			edits = append(edits, Edit{Action: Removed, Path: file.Path})
		case snapshot.Untargeted:
			edits = append(edits, Edit{Action: Untargeted, Path: file.Path})
		}
	}
	for _, fault := range after.Faults {
		if !fault.Warning && !slices.Contains(before.Faults, fault) {
			edits = append(edits, Edit{Action: Broken, Path: fault.File, Detail: fault.Error()})
		}
	}
	for _, pattern := range after.Approved {
		if !slices.Contains(before.Approved, pattern) {
			edits = append(edits, Edit{Action: Approved, Object: pattern})
		}
	}
	return edits
}
