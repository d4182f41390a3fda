package fleet

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"keelson.io/keelson/source/git"
	"keelson.io/keelson/sync/api"
)

// maxRefs bounds the refs that reports can have a wait look up. A cluster that follows a further one is waited for.
const maxRefs = 16

var hashPrefix = regexp.MustCompile(`^[0-9a-fA-F]{7,40}$`)

// tracker keeps up with where one commit stands in the source.
type tracker struct {
	// source may be nil.
	source *git.Source
	// name is the commit as a person gave it, and commit is its hash once that is known.
	name, commit string
	// histories are by tip. Each ends with the commit, or is empty if it lacks it.
	histories map[string][]git.Ancestor
}

// follow gives the commit's rollout. withdrawn says why the commit can no longer get anywhere, if so.
func (t *tracker) follow(ctx context.Context, read *reading) (target rollout, withdrawn string, err error) {
	target = rollout{later: map[string]bool{}, unreached: map[string]bool{}}
	refs := map[string]bool{}
	for _, r := range read.reports {
		if r.pinned() {
			target.unreached[r.Ref] = true
		} else if r.Ref != "" {
			refs[r.Ref] = true
		}
	}
	if t.source == nil {
		target.commit, err = expandFromReports(t.name, read.reports)
		return target, "", err
	}
	if t.commit == "" {
		if err := t.resolve(ctx, read.head); err != nil {
			return target, "", err
		}
	}
	target.commit = t.commit
	history, err := t.history(ctx, read.head)
	if err != nil {
		return target, "", err
	}
	target.addLater(history)
	delete(refs, t.source.Ref())
	for _, ref := range slices.Sorted(maps.Keys(refs))[:min(len(refs), maxRefs)] {
		// A ref that can't be read is not known to lack the commit, so its clusters are waited for.
		if other, err := t.historyOfRef(ctx, ref); err == nil {
			target.addLater(other)
			target.unreached[ref] = len(other) == 0
		}
	}
	// The source may be a clone whose branches are out of date, so a cluster that has seen the commit has the last word.
	for _, r := range read.reports {
		if !r.pinned() && (target.isIn(r.Commit) || target.isIn(r.Tip)) {
			delete(target.unreached, r.Ref)
		}
	}
	if len(history) == 0 {
		return target, fmt.Sprintf("is no longer on %s, after a force push", t.source.Ref()), nil
	}
	if revert := revertOf(history); revert != "" {
		return target, fmt.Sprintf("was reverted by commit %.12s", revert), nil
	}
	return target, "", nil
}

func (t rollout) addLater(history []git.Ancestor) {
	for _, ancestor := range history {
		t.later[api.Short(ancestor.Hash)] = true
	}
}

// resolve finds the commit among those that clusters can take.
func (t *tracker) resolve(ctx context.Context, head *git.Commit) error {
	prefix := strings.ToLower(t.name)
	if !hashPrefix.MatchString(prefix) {
		commit, err := t.source.Load(ctx, t.name)
		if err != nil {
			return err
		}
		prefix = commit.Hash
	}
	until := ""
	if commitHash.MatchString(prefix) {
		until = prefix
	}
	history, err := t.source.History(ctx, head, until)
	if err != nil {
		return err
	}
	found := slices.DeleteFunc(history, func(a git.Ancestor) bool { return !strings.HasPrefix(a.Hash, prefix) })
	switch len(found) {
	case 0:
		return fmt.Errorf("commit %s is not a first parent of %s in %s, so no cluster takes it; "+
			"push it, give the commit that merged it, or name its branch with --git-ref", t.name, t.source.Ref(), t.source)
	case 1:
		t.commit, t.histories = found[0].Hash, map[string][]git.Ancestor{}
		return nil
	}
	return ambiguous(t.name)
}

func ambiguous(prefix string) error {
	return fmt.Errorf("several commits start with %s; give more digits", prefix)
}

func (t *tracker) historyOfRef(ctx context.Context, ref string) ([]git.Ancestor, error) {
	tip, err := t.source.Load(ctx, ref)
	if err != nil {
		return nil, err
	}
	return t.history(ctx, tip)
}

func (t *tracker) history(ctx context.Context, tip *git.Commit) ([]git.Ancestor, error) {
	if history, known := t.histories[tip.Hash]; known {
		return history, nil
	}
	history, err := t.source.History(ctx, tip, t.commit)
	if err != nil {
		return nil, err
	}
	if history[len(history)-1].Hash != t.commit {
		history = nil
	}
	t.histories[tip.Hash] = history
	return history, nil
}

// revertOf gives the commit that reverts the last one of a history, unless that revert is itself reverted.
func revertOf(history []git.Ancestor) string {
	revertedBy := map[string]string{}
	for _, ancestor := range history[:len(history)-1] {
		if revertedBy[ancestor.Hash] != "" {
			continue
		}
		for _, match := range revertMark.FindAllStringSubmatch(ancestor.Message, -1) {
			revertedBy[match[1]] = ancestor.Hash
		}
	}
	return revertedBy[history[len(history)-1].Hash]
}

// expandFromReports gives the whole hash of a commit, or the short one while no report names it.
func expandFromReports(name string, reports map[string]report) (string, error) {
	if !hashPrefix.MatchString(name) {
		return "", fmt.Errorf("%q is not a commit's hash; give at least 7 of its digits, or name the source with --git-url", name)
	}
	prefix, found := strings.ToLower(name), ""
	for _, r := range reports {
		for _, commit := range append(r.taken(), r.Tip) {
			if !strings.HasPrefix(commit, prefix) || !commitHash.MatchString(commit) {
				continue
			}
			if found != "" && found != commit {
				return "", ambiguous(name)
			}
			found = commit
		}
	}
	if found == "" {
		return prefix, nil
	}
	return found, nil
}
