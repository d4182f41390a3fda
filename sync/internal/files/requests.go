package files

import (
	"cmp"
	"slices"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/wakeup"
	"keelson.io/keelson/sync/api"
)

// poller is a source that looks at its remote only now and then.
type poller interface{ PollSoon() }

// followRequests acts on what keelson suspend, resume and retry put on a source's record.
func followRequests(c *Catalog, change kube.Change[*api.Source]) {
	src := c.sources[cmp.Or(change.New, change.Old).Status.Name]
	if src == nil {
		return
	}
	c.mu.Lock()
	delete(src.suspended, change.Key.Name)
	if change.Has {
		src.suspended[change.Key.Name] = api.SuspendedFolders(change.New)
	}
	c.mu.Unlock()
	if !change.Had || !change.Has || change.Old.Annotations[api.RetryAnnotation] == change.New.Annotations[api.RetryAnnotation] {
		return
	}
	if remote, ok := src.Source.Source.(poller); ok {
		remote.PollSoon()
	} else {
		wakeup.Send(src.changed)
	}
}

// suspends reports whether a new file at that path starts out suspended. The catalog's lock must be held.
func (s *source) suspends(path string) bool {
	for _, folders := range s.suspended {
		if slices.ContainsFunc(folders, func(folder string) bool { return api.Folder{Path: folder}.Has(path) }) {
			return true
		}
	}
	return false
}
