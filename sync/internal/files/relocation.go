package files

import (
	"context"
	"time"

	"keelson.io/keelson/sync/api"
)

const relocationTimeout = 30 * time.Second

// Repository is a git source that can be asked about its past.
type Repository interface {
	// Has reports whether the repository is known to hold a commit.
	Has(ctx context.Context, commit string) bool
}

// isRelocated reports whether a file's record is from this very source under another
// address: the repository holds the record's commit, and the same folder is the root.
func isRelocated(ctx context.Context, f *facts) bool {
	if f.record == nil || f.source.Repository == nil {
		return false
	}
	recorded := f.record.Status
	if recorded.Location == f.source.Location || api.RootOf(recorded.Location) != api.RootOf(f.source.Location) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, relocationTimeout)
	defer cancel()
	return f.source.Repository.Has(ctx, recorded.Revision)
}
