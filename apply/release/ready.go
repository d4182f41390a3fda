package release

import (
	"context"
	"fmt"
	"time"

	helm "helm.sh/helm/v3/pkg/release"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ReadyCheck is the demand that a revision's objects become ready. It is kept in
// Helm's record, so that only a revision that was made under it is ever judged by it.
type ReadyCheck struct {
	Within time.Duration `json:"within"`
	// Fallback is the last revision that worked, or 0 if none has.
	Fallback int `json:"fallback,omitempty"`
}

// Fallback is the revision to return to if the newest fails, or 0. check is the newest
// revision's, or nil. One that was superseded before it passed its check is no fallback.
func (h History) Fallback(check *ReadyCheck) int {
	if check == nil {
		good, _ := h.LastGood()
		return good.Number
	}
	if h.Has(check.Fallback) {
		return check.Fallback
	}
	return 0
}

// MarkReady records that a revision has passed its ReadyCheck, in time or late.
func (s *Store) MarkReady(ctx context.Context, revision Revision) (*Summary, error) {
	return s.amend(ctx, revision, func(r *record) {
		if r.Unready {
			r.Status, r.info.Description = helm.StatusDeployed, "Ready after the time allowed"
		}
		r.Unready, r.note.ReadyCheck = false, nil
	})
}

// MarkUnready records that a revision has failed its ReadyCheck. why must hold no secret.
func (s *Store) MarkUnready(ctx context.Context, revision Revision, why string) (*Summary, error) {
	return s.amend(ctx, revision, func(r *record) {
		r.Unready, r.Status, r.info.Description = true, helm.StatusFailed, fmt.Sprintf("Release %q failed: %s", s.Name, why)
	})
}

// amend rewrites one of Keelson's records, unless it has changed since revision was read.
func (s *Store) amend(ctx context.Context, revision Revision, edit func(*record)) (*Summary, error) {
	r, err := s.load(ctx, revision.Number)
	if err != nil {
		return nil, err
	}
	if r.Version != revision.Version || r.note == nil {
		return nil, ErrRaced
	}
	edit(r)
	err = s.save(ctx, r, r.Status, r.info.Description)
	if apierrors.IsConflict(err) {
		return nil, ErrRaced
	}
	return &Summary{Revision: r.Revision, State: r.note.State, Description: r.info.Description, store: s, manifest: r.manifest}, err
}
