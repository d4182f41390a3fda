package jobs

import (
	"context"
	"errors"
	"slices"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/apply/undo"
)

// runKeepingCopies sees to it that what the Job deletes can be brought back. A Job with
// Keelson's rights keeps the copies itself, and for one with a tenant's the daemon does.
func (l *Launcher) runKeepingCopies(ctx context.Context, a Attempt) (release.Result, error) {
	if l.Account == "" {
		a.Task.Options.Undo = a.Worker.Undo
		return l.run(ctx, a)
	}
	known := a.Task.Options.Known
	refs := slices.Clone(known.Leftovers)
	for _, e := range known.Objects {
		refs = append(refs, e.Ref)
	}
	slices.SortFunc(refs, object.Compare)
	copies := undo.Store{Client: a.Worker.Client, Options: a.Worker.Undo}
	if err := copies.KeepInCase(ctx, slices.Compact(refs)); err != nil {
		return release.Result{}, err
	}
	result, err := l.run(ctx, a)
	// A Job that has not reported may still be at work. Copies of objects that stay are never listed, and expire.
	var fromPod *jobError
	if err == nil || errors.As(err, &fromPod) {
		if err := copies.Confirm(ctx); err != nil {
			l.Log.Warn().Msg(err.Error())
		}
	}
	return result, err
}
